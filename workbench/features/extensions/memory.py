"""The memory whose addresses an extension's host code knows, so that an address can be traced to its tensor."""

from __future__ import annotations

import collections
import ctypes
import weakref
from typing import Any, NamedTuple

from workbench.errors import ArgumentError
from workbench.features.extensions.hooks import Hooks, torch
from workbench.runtime.arguments.wrappers import Displaced

_HELD = 16
_OUT_OF_MEMORY, _INVALID_VALUE = 2, 1


class _Elements(NamedTuple):
    dtype: Any
    shape: tuple[int, ...] | None  # of a tensor that is all of its storage


class Memory:
    def __init__(self) -> None:
        self._storages: weakref.WeakKeyDictionary[Any, _Elements] = weakref.WeakKeyDictionary()
        # A pointer into a temporary, such as x.contiguous(), works for a while under PyTorch's caching allocator.
        self.held: collections.deque[Any] = collections.deque(maxlen=_HELD)
        self._allocations: dict[int, Any] = {}

    def data_ptr(self, tensor: Any) -> int:
        address: int = tensor.data_ptr()
        storage = tensor.untyped_storage()
        is_whole = tensor.is_contiguous() and tensor.nbytes == storage.nbytes()
        self._storages[storage] = _Elements(tensor.dtype, tuple(tensor.shape) if is_whole else None)
        self.held.append(storage)
        return address

    def find(self, address: int) -> Displaced | None:
        """A tensor of all the storage that the address points into, or just past."""
        # Nearly always it is one that this call has used, and thousands of others may be alive.
        recent = [storage for storage in list(self.held) if 0 <= address - storage.data_ptr() < storage.nbytes()]
        spans = [(storage.data_ptr(), storage.nbytes(), storage) for storage in recent or list(self._storages)]
        near = [(start, size, storage) for start, size, storage in spans if size and start <= address <= start + size]
        if not near:
            return None
        start, size, storage = max(near, key=lambda span: span[0])
        dtype, shape = self._storages[storage]
        tensor = torch.empty(0, dtype=dtype, device=storage.device).set_(storage, 0, (size // dtype.itemsize,))
        return Displaced(
            tensor.view(shape) if shape and tensor.numel() == torch.Size(shape).numel() else tensor, address - start
        )

    def bytes_at(self, address: int, size: int, call: str, is_on_device: bool = False) -> Any:
        """A tensor of bytes, which are the host's own unless they are in a known storage."""
        if found := self.find(address):
            data = found.array.view(-1).view(torch.uint8)[found.displacement :]
            if size > len(data):
                raise ArgumentError(f"{call} got {size:,} bytes, and only {len(data):,} are left in that tensor.")
            return data[:size]
        if is_on_device or not address:
            raise ArgumentError(f"{call} got the address {address:#x}, which is in no tensor and no allocation.")
        return torch.frombuffer((ctypes.c_uint8 * size).from_address(address), dtype=torch.uint8)

    def allocating_hooks(self, device: str) -> Hooks:
        """cudaMalloc and cudaFree, as tensors. A worker process can then be given the memory, with its exact bounds."""

        def allocate(place: int, size: int, *_: int) -> int:
            try:
                tensor = torch.empty(size, dtype=torch.uint8, device=device)
            except RuntimeError:
                return _OUT_OF_MEMORY
            self._allocations[tensor.data_ptr()] = tensor
            self._storages[tensor.untyped_storage()] = _Elements(torch.uint8, None)
            ctypes.c_uint64.from_address(place).value = tensor.data_ptr()
            return 0

        def free(address: int, *_: int) -> int | None:
            if (tensor := self._allocations.pop(address, None)) is None:
                return None if device == "cuda" else _INVALID_VALUE * bool(address)
            finish_work_on(tensor)
            del self._storages[tensor.untyped_storage()]
            return 0

        return {"cudaMalloc": allocate, "cudaMallocAsync": allocate, "cudaFree": free, "cudaFreeAsync": free}


def finish_work_on(tensor: Any) -> None:
    """Host code may have used any stream."""
    if tensor.is_cuda:
        torch.cuda.synchronize(tensor.device)
