"""Nsight Compute's .ncu-rep files, whose layout its Customization Guide and extras/FileFormat describe.
The fields' numbers are those of ProfilerReport.proto there.

`ncu --import` takes half a second or more, and gives neither the cubin nor the counters under their names.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from workbench.errors import FormatError
from workbench.formats.binaries.cubin import Dim3

DURATION = "gpu__time_duration.sum"  # in nanoseconds
_MAGIC, _VERSION = b"NVR\0", 7
_FIXED = {1: 8, 5: 4}  # bytes, by protobuf's wire type


class Binary(NamedTuple):
    cubin: bytes  # empty if the report has none
    addresses: Mapping[str, int]  # of its functions, by symbol


@dataclass(frozen=True)
class Result:
    """One profiled launch."""

    symbol: str
    grid: Dim3
    block: Dim3
    totals: Mapping[str, float]
    texts: Mapping[str, str]
    instances: Mapping[str, Mapping[int, float]]  # an instruction's counters are keyed by its address on the GPU
    binary: Binary

    @property
    def starts(self) -> Mapping[str, int]:
        """Where each function was loaded."""
        entries = list(self.instances.get("launch__function_pcs", {}).values())
        if not entries or self.binary.addresses.get(self.symbol) in entries:
            return self.binary.addresses
        return {self.symbol: int(entries[0])}  # the cubin was loaded more than once


class _Message:
    """A protobuf message: for each field's number, its values."""

    def __init__(self, data: memoryview) -> None:
        self._fields: dict[int, list[int | memoryview]] = {}
        at = 0
        while at < len(data):
            key, at = _varint(data, at)
            value: int | memoryview
            if key & 7 == 0:
                value, at = _varint(data, at)
            else:
                size, at = _varint(data, at) if key & 7 == 2 else (_FIXED.get(key & 7, len(data)), at)
                if at + size > len(data):
                    raise FormatError("A field of the Nsight Compute report runs past the end of its message.")
                value, at = data[at : at + size], at + size
            self._fields.setdefault(key >> 3, []).append(value)

    def __contains__(self, field: int) -> bool:
        return field in self._fields

    def number(self, field: int) -> int:
        value = self._fields.get(field, [0])[-1]
        return value if isinstance(value, int) else int.from_bytes(value[:8], "little")

    def all(self, field: int) -> list[memoryview]:
        return [value for value in self._fields.get(field, ()) if not isinstance(value, int)]

    def data(self, field: int) -> memoryview:
        return [memoryview(b""), *self.all(field)][-1]

    def text(self, field: int) -> str:
        return str(self.data(field), "utf-8", "replace")

    def message(self, field: int) -> _Message:
        return _Message(self.data(field))

    def messages(self, field: int) -> Iterator[_Message]:
        return map(_Message, self.all(field))


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for index in range(at, min(at + 10, len(data))):
        value |= (data[index] & 0x7F) << 7 * (index - at)
        if data[index] < 0x80:
            return value, index + 1
    raise FormatError("A number in the Nsight Compute report has no end.")


def _sized(data: memoryview, at: int) -> tuple[_Message, int]:
    end = at + 4 + int.from_bytes(data[at : at + 4], "little")
    if end > len(data):
        raise FormatError(f"The Nsight Compute report is cut short, in the record at byte {at:,}.")
    return _Message(data[at + 4 : end]), end


def read_report(report: bytes, only: Container[str] | None = None) -> list[Result]:
    """The launches, in the order in which they ran. `only` names the counters to read, which saves time."""
    if not report.startswith(_MAGIC):
        raise FormatError("This is not an Nsight Compute report: it does not start with NVR.")
    data = memoryview(report)
    header, at = _sized(data, len(_MAGIC))
    if header.number(1) != _VERSION:
        raise FormatError(
            f"The Nsight Compute report is in format {header.number(1)}, and only format {_VERSION} can be read. "
            "Nsight Compute 2025 writes that: conda install -c conda-forge 'nsight-compute=2025'"
        )
    names: list[str] = []
    modules: dict[int, Binary] = {}
    launches: list[_Message] = []
    while at < len(data):
        block, at = _sized(data, at)
        end = at + block.number(5)
        names += [str(name, "utf-8", "replace") for name in block.message(4).all(1)]  # continues the last block
        for _ in range(block.number(1)):
            module, at = _sized(data, at)
            addresses = {function.text(1): function.number(2) for function in module.message(9).messages(1)}
            modules[module.number(1)] = Binary(bytes(module.data(4)), addresses)
        for _ in range(block.number(2)):
            launch, at = _sized(data, at)
            launches.append(launch)
        at = max(at, end)  # past the results of ranges and graphs
    return [_result(launch, names, only, modules) for launch in launches]


def _result(launch: _Message, names: list[str], only: Container[str] | None, modules: Mapping[int, Binary]) -> Result:
    totals, texts, instances = {}, {}, {}
    for metric in launch.messages(13):
        if metric.number(1) >= len(names):
            raise FormatError("A counter in the Nsight Compute report has no name.")
        name = names[metric.number(1)]
        if only is not None and name not in only:
            continue
        value = metric.message(2)
        if 1 in value:
            texts[name] = value.text(1)
        elif (total := _number(value)) is not None:
            totals[name] = total
        if 3 in metric:
            instances[name] = _instances(metric)
    binary = modules.get(launch.message(15).number(1), Binary(b"", {}))
    grid, block = (_dimensions(launch.message(field)) for field in (10, 11))
    return Result(launch.text(5), grid, block, totals, texts, instances, binary)


def _instances(metric: _Message) -> dict[int, float]:
    amounts: dict[int, float] = {}
    for index, instance in enumerate(metric.messages(3)):
        place = instance.message(1)
        key = place.number(5) if 5 in place else index
        amounts[key] = amounts.get(key, 0) + (_number(instance.message(2)) or 0)
    return amounts


def _dimensions(message: _Message) -> Dim3:
    return message.number(1), message.number(2), message.number(3)


def _number(value: _Message) -> float | None:
    for field, layout in ((2, "<f"), (3, "<d")):
        if len(value.data(field)) == struct.calcsize(layout):
            number: float = struct.unpack(layout, value.data(field))[0]
            return number if math.isfinite(number) else None
    return next((value.number(field) for field in (4, 5) if field in value), None)
