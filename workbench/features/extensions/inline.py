"""`workbench.load_inline`."""

from __future__ import annotations

import os
import re
import shlex
import types
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from workbench.api.builds.building import prepare
from workbench.api.code.extensions import build_library
from workbench.api.environment import current_gpu
from workbench.api.handles.module import compiled_of, summary_of
from workbench.common.notices import notify
from workbench.engine.host.programs import File
from workbench.engine.source.nvcc_words import translate
from workbench.engine.source.pytorch.installation import installed
from workbench.errors import ArgumentError

Texts = str | Sequence[str] | None
_SAME_FOR_NVCC = re.compile(r"-[DUIlL]|-std=|-isystem|-include")
_LINKS_UNDER_NVCC = ("-l", "-L", "-Xlinker")  # the value of each may be the next word


def load_inline(
    name: str,
    cpp_sources: Texts,
    cuda_sources: Texts = None,
    sycl_sources: Texts = None,
    functions: str | Sequence[str] | Mapping[str, str] | None = None,
    extra_cflags: Iterable[str] | None = None,
    extra_cuda_cflags: Iterable[str] | None = None,
    extra_sycl_cflags: Iterable[str] | None = None,
    extra_ldflags: Iterable[str] | None = None,
    extra_include_paths: Iterable[str | os.PathLike[str]] | None = None,
    build_directory: str | os.PathLike[str] | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    with_pytorch_error_handling: bool = True,
    keep_intermediates: bool = True,
    use_pch: bool = False,
    no_implicit_headers: bool = False,
) -> types.ModuleType | None:
    """Build a PyTorch extension from text, as `torch.utils.cpp_extension.load_inline` does, in a second or two.

    Builds go to the workbench's cache, so `keep_intermediates` and `use_pch` change nothing, and `build_directory` is
    only searched for headers.
    """
    if sycl_sources or with_sycl:
        raise ArgumentError("The workbench builds no SYCL. Use torch.utils.cpp_extension.load_inline for that.")
    folders = [Path(each).absolute() for each in [*(extra_include_paths or ()), *filter(None, [build_directory])]]
    folders = [each for each in folders if each not in installed().include_dirs]  # those would hide our header
    common = [f"-DTORCH_EXTENSION_NAME={name}", *(f"-I{folder}" for folder in folders)]
    common += [_for_linker(word, previous) for previous, word in pairwise(["", *_words(extra_ldflags)])]
    host_text = "\n".join([_joined(cpp_sources), *_bindings(functions, with_pytorch_error_handling)])
    host = prepare(host_text, options=[*common, *map(_for_host_compiler, _words(extra_cflags))], name="main.cpp")
    files = [File(replace(host.request, path="/workbench/main.cpp"), host.label)]
    if cuda_sources:
        gpu = current_gpu()
        options, strays = translate(_words(extra_cuda_cflags), gpu.arch if gpu else None)
        if strays:
            raise ArgumentError(f"In extra_cuda_cflags, {strays[0]!r} is no option of nvcc.")
        device = prepare(_joined(cuda_sources), options=[*common, *options], name="cuda.cu")
        files.insert(0, File(device.request, device.label))
    library, build, cached = build_library(files, host.toolchain)
    module = device.module(build, cached) if build else None
    if verbose:
        notify(repr(summary_of(module)) if module else f"Built {name}.")

    from workbench.features.extensions.opening import Extension
    from workbench.features.extensions.running import Way

    extension = Extension(library, compiled_of(module) if module else None, name, Way(prefers_direct=True))
    if not is_python_module:
        return None
    own = {each: function for each, function in extension.items() if each not in extension.operators}
    vars(result := types.ModuleType(name)).update(extension.attributes | own)
    return result


def _joined(texts: Texts) -> str:
    return texts if isinstance(texts, str) else "\n".join(texts or ())


def _words(flags: Iterable[str] | None) -> list[str]:
    """PyTorch hands its flags to a shell, so one item may hold several."""
    return [word for flag in flags or () for word in shlex.split(flag)]


def _for_host_compiler(word: str) -> str:
    return word if _SAME_FOR_NVCC.match(word) or not word.startswith("-") else f"-Xcompiler={word}"


def _for_linker(word: str, previous: str) -> str:
    if word.startswith(_LINKS_UNDER_NVCC) or previous in _LINKS_UNDER_NVCC:
        return word
    libraries = {"-fopenmp": "-lgomp", "-pthread": "-lpthread"}
    return libraries.get(word) or f"-Xlinker={word.removeprefix('-Wl,') if word[0] == '-' else os.path.abspath(word)}"


def _bindings(functions: str | Sequence[str] | Mapping[str, str] | None, wraps: bool) -> list[str]:
    if functions is None:
        return []
    names = [functions] if isinstance(functions, str) else list(functions)
    lines = [f'm.def("{name}", {"torch::wrap_pybind_function" * wraps}({name}));' for name in names]
    return ["PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {", *lines, "}"]
