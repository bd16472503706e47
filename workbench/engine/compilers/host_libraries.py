"""The libraries that host code links: those that it names, and those whose headers it includes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from workbench.engine import cache
from workbench.engine.compilers.nvcc import check_plain
from workbench.engine.source.host_headers import stamp
from workbench.engine.source.unit import Unit
from workbench.engine.toolkit.install_hints import install_hint
from workbench.engine.toolkit.toolchain import Toolchain, file_in
from workbench.errors import ToolNotFoundError
from workbench.formats.binaries.archive import MAGIC as ARCHIVE_MAGIC
from workbench.formats.reports.diagnostics import missing_headers
from workbench.process.tools import run_in


class Product(NamedTuple):
    title: str
    headers: str  # a pattern
    libraries: tuple[str, ...]
    extra: str  # of the cuda-toolkit wheel
    package: str  # of conda-forge and NVIDIA's repositories


_PRODUCTS = (
    Product("cuBLAS", r"cublas\w*\.h", ("cublas", "cublasLt"), "cublas", "libcublas-dev"),
    Product("cuRAND", r"curand\.h", ("curand",), "curand", "libcurand-dev"),
    Product("cuRAND", r"curand_\w+\.h", (), "curand", "libcurand-dev"),
    Product("cuFFT", r"cufftw\.h", ("cufftw", "cufft"), "cufft", "libcufft-dev"),
    Product("cuFFT", r"cufft(Xt)?\.h", ("cufft",), "cufft", "libcufft-dev"),
    Product("cuSPARSE", r"cusparse(_v2)?\.h", ("cusparse",), "cusparse", "libcusparse-dev"),
    Product("cuSOLVER", r"cusolver\w+\.h", ("cusolver", "cusparse", "cublas"), "cusolver", "libcusolver-dev"),
    Product("NVRTC", r"nvrtc\.h", ("nvrtc",), "nvrtc", "cuda-nvrtc-dev"),
    Product("nvJPEG", r"nvjpeg\.h", ("nvjpeg",), "nvjpeg", "libnvjpeg-dev"),
    Product("NVTX", r"nvtx3/\w+\.h(pp)?", (), "nvtx", "cuda-nvtx-dev"),
    Product(
        "NPP",
        r"npp\w*\.h",
        tuple(f"npp{part}" for part in ("c", "s", "ial", "icc", "idei", "if", "ig", "im", "ist", "isu", "itc")),
        "npp",
        "libnpp-dev",
    ),
)
_MISSING_LIBRARY = re.compile(r"cannot find -l([\w+.-]+)")
_NEEDS_DRIVER = re.compile(r"cuda|(cudart|cudadevrt|cublas|curand|cufft|cusparse|cusolver|cudnn|nccl|nvjpeg|npp)\w*")
_DRIVER_CALL = re.compile(r"\bcu[A-Z]\w+")


@dataclass(frozen=True)
class Linking:
    flags: tuple[str, ...]  # for nvcc, run in the folder
    files: dict[str, str]  # the user's own libraries, each with its stamp


def compile_flags(unit: Unit) -> list[str]:
    return ["-Xcompiler=-fopenmp"] if "omp.h" in unit.headers.external else []


def prepare(units: Sequence[Unit], folder: Path, runtime: Path | None = None) -> Linking:
    """Puts the libraries in `folder`, as libNAME.so, because the wheels have only the versioned names.

    `runtime` is a library to link in place of cudart. The driver and the libraries that call it are then left out.
    """
    toolchain = units[0].toolchain
    # A program's files share their options. Within one list a word may come twice, as -rpath does with two folders.
    options = [option for own in dict.fromkeys(unit.options.host_linking for unit in units) for option in own]
    own_dirs = [Path(option[2:]) for option in options if option.startswith("-L")]
    named = [option[2:] for option in options if option.startswith("-l")]
    included = {header for unit in units for header in unit.headers.external}
    implied = [name for product in _PRODUCTS if _includes(product, included) for name in product.libraries]
    if runtime:
        named, implied = ([name for name in names if not _NEEDS_DRIVER.fullmatch(name)] for names in (named, implied))
    found = {name: _find(name, [*own_dirs, *toolchain.library_dirs]) for name in [*named, *implied] if name != "cuda"}
    # An #if may exclude a header, so a library that is only implied is left out if it is missing.
    names = [*named, *(name for name in implied if found[name] and name not in named)]
    (folder / "libraries").mkdir()
    for name, path in found.items():
        if path:
            (folder / "libraries" / f"lib{name}{'.a' if path.suffix == '.a' else '.so'}").symlink_to(path)
    if not runtime and ("cuda" in named or any(map(_calls_the_driver, units))):
        stub = cache.obtain(cache.key_of("driver stub", toolchain.identity), lambda: _driver_stub(toolchain, folder))
        (folder / "libraries/libcuda.so").write_bytes(stub)
        names.append("cuda")
    homes = dict.fromkeys([*(path.parent for path in found.values() if path), toolchain.nvrtc.parent])
    for archive in ("libcudart_static.a", "libcudadevrt.a"):  # CUDA 13.0's wheel looks for them in the wrong folder
        path = file_in(toolchain.library_dirs, archive)
        if path and not (folder / "libraries" / archive).exists():
            (folder / "libraries" / archive).symlink_to(path)
    if "cudart" not in found and (shared_cudart := nvidia_runtime(toolchain)):
        (folder / "libraries/libcudart.so").symlink_to(shared_cudart)
    # An empty archive hides NVIDIA's runtime. With -cudart=none, nvcc would not link device code.
    for name in ("libcudart_static.a", "libcudart.so") if runtime else ():
        (folder / "libraries" / name).unlink(missing_ok=True)
        (folder / "libraries" / name).write_bytes(ARCHIVE_MAGIC)
    # gcc reads this file itself, so no shell sees the folders' names.
    words = ["--as-needed", *(f"-rpath={home}" for home in homes)]
    words = ["--no-as-needed", str(runtime), f"-rpath={runtime.parent}", *words] if runtime else words
    (folder / "linker-options").write_text("".join(f"-Xlinker {_quoted(word)}\n" for word in words))
    flags = [
        *("-Llibraries", "-Xcompiler=@linker-options"),
        *(["-cudadevrt=none"] if runtime else []),
        *(f"-l{name}" for name in dict.fromkeys(names)),
        *(option for option in options if option[:2] not in ("-l", "-L")),
        *dict.fromkeys(flag for unit in units for flag in compile_flags(unit)),
    ]
    check_plain(flags)
    own = (str(path) for path in found.values() if path and path.parent not in toolchain.library_dirs)
    return Linking(tuple(flags), {path: then for path in own if (then := stamp(path))})


def nvidia_runtime(toolchain: Toolchain) -> Path | None:
    return _find("cudart", toolchain.library_dirs)


def _includes(product: Product, headers: set[str]) -> bool:
    return any(re.fullmatch(product.headers, header) for header in headers)


def _find(name: str, folders: Sequence[Path]) -> Path | None:
    if not re.fullmatch(r"[\w+.-]+", name):
        return None
    for folder in folders:
        for path in (folder / f"lib{name}.so", *sorted(folder.glob(f"lib{name}.so.*")), folder / f"lib{name}.a"):
            if path.is_file():
                return path
    return None


def _quoted(word: str) -> str:
    return re.sub(r"""([\s'"\\])""", r"\\\1", word)


def _calls_the_driver(unit: Unit) -> bool:
    return any(map(_DRIVER_CALL.search, unit.codes))


def _driver_stub(toolchain: Toolchain, folder: Path) -> bytes:
    """A stub of libcuda.so to link against. No wheel has one, and building must work without a driver."""
    headers = filter(None, map(toolchain.header, ("cuda.h", "cudaProfiler.h")))
    names = {name for header in headers for name in _DRIVER_CALL.findall(header.read_text(errors="replace"))}
    symbols = sorted({name + suffix for name in names for suffix in ("", "_ptds", "_ptsz")})
    lines = [".text", *(f".globl {name}\n.type {name}, %function\n{name}: nop" for name in symbols)]
    (folder / "stub.s").write_text("\n".join(lines) + "\n")
    run = run_in(folder, ["gcc", "-shared", "-nostdlib", "-Wl,-soname,libcuda.so.1", "stub.s", "-o", "stub.so"])
    if run.returncode:
        raise ToolNotFoundError(f"gcc could not make a library. {install_hint('g++')}\n{run.stdout}")
    return (folder / "stub.so").read_bytes()


def how_to_get_missing(log: str, toolchain: Toolchain) -> str | None:
    """The NVIDIA library that a compiler's or a linker's log finds missing, with the command that installs it."""
    headers = {header for header in missing_headers(log) if not toolchain.header(header)}
    libraries = set(_MISSING_LIBRARY.findall(log))
    for product in _PRODUCTS:
        if _includes(product, headers) or libraries.intersection(product.libraries):
            major, minor = toolchain.release
            command = {
                "wheels": f"pip install 'cuda-toolkit[{product.extra}]=={major}.{minor}.*'",
                "conda": f"conda install -c conda-forge {product.package} cuda-version={major}.{minor}",
                "system": f"apt install {product.package.replace('nvtx-dev', 'nvtx')}-{major}-{minor}",
            }[toolchain.origin]
            return f"{product.title}, which the toolkit in {toolchain.root} lacks. Run: {command}"
    return None
