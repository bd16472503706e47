"""How a launch, a host function and a program are run under a profiler."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from workbench.api.handles.display import display_of, inspection_of
from workbench.api.handles.module import Module, compiled_of
from workbench.api.launches.call import Call
from workbench.errors import ArgumentError, Error
from workbench.features.profiling.collectors.collection import Target
from workbench.features.profiling.command import profile
from workbench.formats.kernels import KernelInfo
from workbench.runtime.executors.choosing import gpu_for
from workbench.runtime.executors.replay import replay
from workbench.runtime.gpu import driver

_OUTPUT_BYTES = 1 << 14


def profile_launch(call: Call, *choices: Any) -> Any:
    return profile(of_launch(call), *choices)


def profile_program(module: Module, arguments: Iterable[object], *choices: Any) -> Any:
    return profile(of_program(module, arguments), *choices)


def of_launch(call: Call) -> Target:
    compiled, _, function, _ = call.callee

    def check() -> None:
        gpu_for(launch := call.prepare())
        if bound := launch.arguments.process_bound:
            raise ArgumentError(f"A profile replays the launch in another process, and {bound[0]}.")

    def run(tool: Sequence[str], timeout: float | None) -> str:
        launch = call.prepare()
        done = replay(tool, gpu_for(launch), launch.image, launch.spec, launch.regions, timeout)
        if done.failure:
            raise Error(f"{function.name} {done.failure}. Launch it, or use %cuda_sanitize, to find the line.")
        return done.output

    if not isinstance(function, KernelInfo):  # a host function, which launches whatever it likes
        return Target(function.name, display_of(compiled, "").code(), run, check, call=call)
    code = display_of(compiled, "", [function]).code()
    return Target(function.name, code, run, check, (function, call.shape.geometry), call)


def of_program(module: Module, arguments: Iterable[object]) -> Target:
    program, label = compiled_of(module).program, compiled_of(module).label
    if program is None:
        raise ArgumentError(
            f"{label} has no main(), so there is no program to profile. "
            "Profile a launch: kernel[grid, block].bind(...).profile(), or %cuda_profile kernel[grid, block](...)."
        )
    if isinstance(arguments, str | bytes):
        raise ArgumentError(f'Give the program\'s arguments as a list, such as ["-n", "4"], not as {arguments!r}.')
    words = tuple(map(str, arguments))

    def run(tool: Sequence[str], timeout: float | None) -> str:
        from workbench.process import program_run

        output = bytearray()

        def keep_the_end(data: bytes) -> None:
            output[:] = (output + data)[-_OUTPUT_BYTES:]

        with program.command(words) as command:
            program_run.run([*tool, *command], b"", {}, timeout, keep_the_end)
        return output.decode(errors="replace")

    return Target(label, inspection_of(module).code(), run, driver.library)
