"""`workbench doctor` and `%cuda_info`: finds the driver, GPUs and tools, and says how to get what is missing."""

from __future__ import annotations

import shutil
from collections.abc import Iterator

from workbench.api.environment import current_gpu, driver_major
from workbench.config import settings
from workbench.engine import cache
from workbench.engine.toolkit.install_hints import cupti_install_hint, install_hint, wheels_command
from workbench.engine.toolkit.toolchain import Toolchain, misfit, survey
from workbench.errors import ToolNotFoundError
from workbench.features.doctor.trials import BUILD, HOST_BUILD, LAUNCH, run_trials
from workbench.features.doctor.view import Environment, Part
from workbench.runtime.cupti import library as cupti
from workbench.runtime.executors.choosing import would_use_cpu
from workbench.runtime.gpu import devices, driver

_PROGRAMS = ("nvcc", "ptxas", "nvdisasm", "cuobjdump", "compute-sanitizer", "ncu")
_NO_CACHE = "Builds are not kept. Set WORKBENCH_CACHE_DIR to a writable folder."


def examine() -> Environment:
    major, gpu = driver_major(), current_gpu()
    arch = gpu.arch if gpu else None
    found = survey(major, arch)
    parts = list(_gpu_parts())
    if toolchain := found.chosen:
        parts += _toolkit_parts(toolchain, major)
        if why := misfit(toolchain.release, major, arch):
            wheels = wheels_command("12" if major == 12 or toolchain.release[0] > 12 else "13")
            parts.append(Part("matching toolkit", False, f"CUDA {toolchain.version} {why}. For another, run: {wheels}"))
    else:
        parts.append(Part("toolkit", False, install_hint("NVRTC")))
    parts += [Part("not used", True, f"{root}: {reason}") for root, reason in found.passed_over]
    gxx, folder = shutil.which("g++"), cache.folder()
    parts += [
        Part("g++", bool(gxx), gxx or f"Host code needs it, and so does running on the CPU. {install_hint('g++')}"),
        Part(
            "cache",
            bool(folder),
            f"{folder}, up to {settings.cache_size_mb:g} MiB" if folder else _NO_CACHE,
        ),
    ]
    executor = "cpu" if would_use_cpu() else settings.executor if gpu else None
    trials = list(run_trials(executor, bool(gxx and toolchain.find("nvcc")))) if toolchain else []
    passed = {part.name for part in trials if part.found}
    has_failed_host_code = any(part.name == HOST_BUILD and not part.found for part in trials)
    return Environment((*parts, *trials), BUILD in passed, LAUNCH in passed, executor == "cpu", has_failed_host_code)


def _gpu_parts() -> Iterator[Part]:
    if reason := driver.absence():
        needs = "timing" if would_use_cpu() else "running"
        yield Part("GPU", False, f"{reason[0].upper()}{reason[1:]}. Only {needs} needs one: see nvidia.com/drivers.")
        return
    yield Part("driver", True, "for CUDA {}.{}".format(*driver.version()))
    for gpu in devices.all_devices():
        detail = f"{gpu.name}, {gpu.arch}, {gpu.multiprocessors} multiprocessors, {gpu.memory_bytes / 2**30:.0f} GiB"
        yield Part(f"GPU {gpu.ordinal}", True, detail + ", in exclusive-process mode" * gpu.is_exclusive)


def _toolkit_parts(toolchain: Toolchain, driver_release: int | None) -> Iterator[Part]:
    yield Part("toolkit", True, f"CUDA {toolchain.version}, from {toolchain.origin}: {toolchain.root}")
    cub = toolchain.header("cub/version.cuh")
    paths = {
        "NVRTC": toolchain.nvrtc,
        "headers": toolchain.header("crt/host_defines.h") and toolchain.include_dirs[0],
        "CUB and libcu++": cub and cub.parent.parent,
        "nvJitLink": toolchain.nvjitlink,
        **{program: toolchain.find(program) for program in _PROGRAMS},
    }
    for name, path in paths.items():
        yield Part(name, bool(path), str(path or install_hint(name, toolchain)))
    timer = cupti.locate(major := driver_release or toolchain.release[0])
    yield Part("CUPTI", bool(timer), timer or f"Timing and profiling need it. {cupti_install_hint(major)}")
    if toolchain.nvjitlink:
        yield from _linker_mismatch(toolchain)


def _linker_mismatch(toolchain: Toolchain) -> Iterator[Part]:
    from workbench.engine.toolkit.nvjitlink import newer_release

    try:
        newer = newer_release(toolchain)
    except ToolNotFoundError as error:
        yield Part("matching linker", False, str(error))
        return
    if newer:
        wheel = "nvidia-nvjitlink" + "-cu12" * (toolchain.release[0] == 12)
        fix = f" To match them, run: pip install '{wheel}=={toolchain.version}.*'" * (toolchain.origin == "wheels")
        yield Part("linker's release", True, f"CUDA {newer}, so it makes the code of linked modules.{fix}")
