"""Under pytest-xdist, tests that read the GPU's counters or clocks have it alone, since other work disturbs them."""

import fcntl
from pathlib import Path

import pytest

from workbench.runtime.gpu import driver

PROFILED = (
    "notebooks/advice.ipynb",
    "tests/stored/notebooks/advice.ipynb",
    "tests/features/profiling/test_on_gpu.py",
    "tests/features/profiling/test_calls.py",
    "tests/features/profiling/test_counts.py::test_nsight",
    "tests/features/timeline/test_timeline.py::test_shares",
    "tests/api/programs/test_on_gpu.py::test_profile",
    *(f"tests/test_manual_examples.py::test_a_pages_examples[guarded-{page}.md]" for page in ("diffs", "profiling")),
)


class Turns:
    def __init__(self, folder):
        self._gate, self._gpu = (folder / "gate.lock").open("a"), (folder / "gpu.lock").open("a")
        self._is_held = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item, nextitem):
        alone = item.nodeid.startswith(PROFILED)
        if not self._is_held:
            # Whoever waits holds the gate, so that a stream of short tests cannot keep it waiting for ever.
            fcntl.flock(self._gate, fcntl.LOCK_EX)
            fcntl.flock(self._gpu, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            fcntl.flock(self._gate, fcntl.LOCK_UN)
        try:
            return (yield)
        finally:
            self._is_held = alone and nextitem is not None and nextitem.nodeid.startswith(PROFILED)
            if not self._is_held:
                fcntl.flock(self._gpu, fcntl.LOCK_UN)


def take_turns(config):
    if hasattr(config, "workerinput") and not driver.absence():
        config.pluginmanager.register(Turns(Path(config.option.basetemp).parent))
