"""Launches PTX on the interpreter as a module's kernels are launched, without the time that ptxas would take."""

from functools import partial

from tests.interpreter.recorded import cases
from workbench.interpreter.machine import LoadedProgram, Region, Shape, addresses_of
from workbench.interpreter.program import Program


def launch(loaded, name, blocks, *arrays):
    regions = [Region(f"array {n}", array.ctypes.data, array.nbytes) for n, array in enumerate(arrays)]
    parameters = b"".join(address.to_bytes(8, "little") for address in addresses_of(regions))
    outcome = loaded.launch(name, Shape((blocks, 1, 1), (cases.BLOCK, 1, 1)), parameters, regions, workers=1)
    assert outcome.fault is None


def launcher(ptx):
    """A function of a kernel's name, the number of blocks, and the arrays."""
    return partial(launch, LoadedProgram(Program([ptx])))


def outputs_of(wanted):
    """The outputs of each case, by name."""
    groups = cases.kernels(wanted)
    return cases.run(launcher(cases.module_text(groups)), groups)
