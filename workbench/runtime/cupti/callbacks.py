"""Has CUPTI call Python around each launch in this process, and hand over the cubin of each kernel that runs."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from ctypes import c_char_p, c_size_t, c_uint32, c_void_p

from workbench.runtime.cupti.library import Cupti

_DRIVER_API, _RESOURCES = 1, 3
# cuLaunchKernel, cuLaunchCooperativeKernel and cuLaunchKernelEx, each also for per-thread default streams.
_LAUNCHES = (307, 442, 477, 478, 652, 653)
_MODULE_PROFILED = 8
_Callback = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_uint32, c_void_p)


class _Call(ctypes.Structure):
    _fields_ = (("is_exit", c_uint32), ("_before_symbol", c_void_p * 3), ("symbol", c_char_p))


class _Module(ctypes.Structure):
    _fields_ = (("id", c_uint32), ("size", c_size_t), ("cubin", c_void_p))


class _Resource(ctypes.Structure):
    _fields_ = (("_before_module", c_void_p * 2), ("module", ctypes.POINTER(_Module)))


@contextlib.contextmanager
def around_launches(
    cupti: Cupti, around: Callable[[str], contextlib.AbstractContextManager[object] | None]
) -> Iterator[dict[str, bytes]]:
    """Each launch runs inside what `around` gives for its kernel's symbol, on the thread that makes it.

    While a `Trace` is open too, the result gets the cubin of each of those kernels, by symbol.
    An error cannot pass through the driver, so the first is raised at the end of the block.
    """
    cubins: dict[str, bytes] = {}
    by_module: dict[int, bytes] = {}
    errors: list[BaseException] = []
    entered: list[tuple[str, contextlib.AbstractContextManager[object]]] = []

    def called(_: int, domain: int, number: int, data: int) -> None:
        try:
            if domain == _RESOURCES:
                module = _Resource.from_address(data).module.contents
                for symbol, _scope in entered:
                    if module.id not in by_module:
                        by_module[module.id] = ctypes.string_at(module.cubin, module.size)
                    cubins.setdefault(symbol, by_module[module.id])
            elif (call := _Call.from_address(data)).is_exit:
                if entered:
                    entered.pop()[1].__exit__(None, None, None)
            elif not errors and (scope := around(symbol := (call.symbol or b"").decode())):
                scope.__enter__()
                entered.append((symbol, scope))
        except BaseException as error:
            errors.append(error)

    subscriber, callback = c_void_p(), _Callback(called)
    cupti.check("cuptiSubscribe", ctypes.byref(subscriber), callback, None)
    try:
        for domain, number in [(_RESOURCES, _MODULE_PROFILED), *((_DRIVER_API, each) for each in _LAUNCHES)]:
            cupti.check("cuptiEnableCallback", 1, subscriber, domain, number)
        yield cubins
    finally:
        cupti.raw.cuptiUnsubscribe(subscriber)
    if errors:
        raise errors[0]
