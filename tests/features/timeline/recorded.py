"""A timeline from the interpreter, whose clock only counts its readings. It shows order and counts, and no times."""

from workbench.api.launches.launch import call_of
from workbench.features.timeline import command, records
from workbench.features.timeline.result import Timeline
from workbench.runtime.executors import cpu


def on_interpreter(launch, room=128):
    call = command.with_zones(call_of(launch), room)
    symbols = {each.name: each.symbol for each in call.callee.compiled.build.contents.variables}
    contents = {symbols[name]: b"" for name in records.VARIABLES}
    assert not cpu.executor().run_on_copies(call.prepare(), variables=contents).outcome.fault
    by_name = {name: contents[symbols[name]] for name in records.VARIABLES}
    texts = command.texts_of(call_of(launch).callee.compiled)
    return Timeline(launch.kernel.name, records.read_recording(by_name, texts, 1e9), 1.05, 1.0)
