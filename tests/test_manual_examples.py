"""Runs the manual's examples as they are written. Each page is one notebook, in an empty folder.

A page is run if one of its blocks loads or imports the workbench, or is marked `run`. Its `python` and `cuda` blocks
are the cells. A `text` block right after a block is output that it must give, under the masks of notebook tests.
A word after a block's language, as in ```python gpu, changes how it is run:

    fragment  It is not run.
    raises    It must raise one of the workbench's errors.
    gpu       It needs a GPU. On a machine with none, it must fail for that reason and no other.
    run       It is an `sh` block, and bash runs it. Other `sh` blocks are not run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from IPython.utils.capture import capture_output

import workbench
from tests import masking
from tests.test_manual import PAGES
from workbench.pytest_plugin.gpu import is_no_gpu_error
from workbench.runtime.gpu import driver

BLOCK = re.compile(r"(?ms)^```(\w*) ?(\w*)\n(.*?)^```\n(?:```text\n(.*?)^```\n)?")


class Example(NamedTuple):
    language: str
    mark: str
    code: str
    output: str


def examples_of(page):
    blocks = [Example(*parts) for parts in BLOCK.findall(page.read_text())]
    runnable = [b for b in blocks if b.mark == "run" or (b.language in ("python", "cuda") and b.mark != "fragment")]
    starts = any(b.mark == "run" or re.search(r"(?m)^(%load_ext|import) workbench$", b.code) for b in runnable)
    return runnable if starts else []


def masked(text):
    reasons = re.findall(r"(?m)^Built for .*(, because .*)", text)  # the masks drop why nvcc was used
    return "\n".join([*reasons, masking.masked(text).strip()])


def run_in_bash(code, toolchain):
    folders = (Path(sys.executable).parent, Path(toolchain.find("nvcc")).parent, os.environ["PATH"])
    variables = {**os.environ, "PATH": os.pathsep.join(map(str, folders))}
    done = subprocess.run(["bash", "-ec", code], env=variables, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, code + done.stdout + done.stderr
    return [done.stdout]


def run_in_notebook(example, shell):
    """Gives the text of each output."""
    with capture_output() as captured:
        result = shell.run_cell(example.code)
    error = result.error_before_exec or result.error_in_exec
    if example.mark == "raises":
        assert isinstance(error, workbench.Error), (example.code, error)
        return [f"{type(error).__name__}: {error}"]
    if example.mark == "gpu" and driver.absence():
        assert is_no_gpu_error({"ename": type(error).__name__, "evalue": str(error)}), (example.code, error)
    else:
        result.raise_error()
    return [captured.stdout, captured.stderr, *(output.data.get("text/plain", "") for output in captured.outputs)]


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda page: page.name)
def test_a_pages_examples(page, isolated_executor, shell, cell, toolchain, with_nvcc, tmp_path):
    examples = examples_of(page)
    if not driver.absence():  # the page runs twice here, and the summary of a cached build differs
        workbench.settings.cache_dir = tmp_path / "cache"
    if any(re.search(r"(?m)^import torch\b", each.code) for each in examples):
        pytest.importorskip("torch")
    for example in examples:
        assert example.mark in ("", "raises", "gpu", "run"), example
        if example.mark == "gpu" and isolated_executor == "cpu" and not driver.absence():
            continue  # this page's run on the GPU has it
        outputs = run_in_bash(example.code, toolchain) if example.mark == "run" else run_in_notebook(example, shell)
        words_differ = example.mark == "raises" and isolated_executor != "cpu"  # the manual shows the CPU's errors
        if not words_differ and not (example.mark == "gpu" and driver.absence()):
            assert masked(example.output) in "\n".join(map(masked, outputs)), example.code
