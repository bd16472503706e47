"""Values that did not fit in registers."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.common.wording import count
from workbench.features.advice.findings import Analysis, Problem
from workbench.features.advice.kernel_code import KernelCode
from workbench.formats.sass.disassembly import SPILL_MARK
from workbench.formats.sass.operands import registers_in

_MOST_REGISTERS, _LEAST_OUTSIDE_LOOPS = 255, 16


def find(kernel: KernelCode) -> Iterator[Problem]:
    if not (spills := kernel.deepest_first(_spills(kernel))):
        return
    stores = sum(each.opcode == "STL" for each in kernel.listed(spills))
    looped, registers = sum(kernel.graph.loop_of(at) is not None for at in spills), kernel.info.resources.registers
    if not looped and len(spills) < _LEAST_OUTSIDE_LOOPS:
        return
    fewer = "Keep fewer values alive at once: unroll less, or give each thread a smaller tile."
    if registers >= _MOST_REGISTERS - 1:
        fix = fewer
    elif kernel.info.entry.max_threads:
        fix = f"Ask for fewer threads or blocks in `__launch_bounds__`, which caps the registers. {fewer}"
    else:
        fix = f"Raise `-maxrregcount` if it is set, or give `__launch_bounds__` the real block size. {fewer}"
    yield Problem(
        kernel.listed(spills),
        f"Registers spill to the stack: {count(stores, 'store')} and {count(len(spills) - stores, 'load')}, "
        f"{looped or 'none'} of them in loops, with {registers} registers in use.",
        "The stack is in device memory, so each spill is a memory access, and takes cache from the kernel's data.",
        fix,
    )


def _spills(kernel: KernelCode) -> list[int]:
    """The spills in the kernel's own body. A called function saves registers whatever the register pressure."""
    own = [at for at in kernel.each("LDL", "STL") if kernel.is_in_body(at)]
    if not own or kernel.info.resources.spill_bytes == 0:
        return []
    if noted := [at for at in own if kernel.instructions[at].arguments.endswith(SPILL_MARK)]:
        return noted
    # Older cubins have no notes. A slot is surely a spill if nothing can reach it by a computed address.
    takes_address = any(
        "R1" in registers_in(each.arguments)
        and each.opcode not in ("LDL", "STL")
        and not each.arguments.startswith("R1,")
        for each in kernel.instructions
    )
    return own if all(map(kernel.is_fixed_stack_slot, own)) and not takes_address else []


ANALYSIS = Analysis("register_spilling", "Values that did not fit in registers", find)
