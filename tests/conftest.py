import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest

import workbench
from tests.gpu_turns import take_turns
from workbench.api.code.dependencies import notebook
from workbench.api.environment import current_toolchain
from workbench.common import notices
from workbench.engine.compilers import pch
from workbench.process import tools
from workbench.runtime.bounds import schedule
from workbench.runtime.gpu import driver

ROOT = Path(__file__).parent.parent

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
hypothesis.settings.load_profile("seeded")


# The released tutorials that take the CPU longest. tests/pytest_plugin runs them as they were released, with no CPU.
LONG_NOTEBOOKS = ("tests/stored/notebooks/advice.ipynb", "tests/stored/notebooks/tuning.ipynb")
# The builds of the last run of the tests. `make sanitizers` starts from them, since compilers are slow under it.
LAST_BUILDS = ROOT / ".pytest_cache" / "builds"
IS_SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests that are marked long")


def pytest_configure(config):
    take_turns(config)
    config.pluginmanager.register(NotebookKernels())
    # The CPU executor's libraries take long to build and are named by their content, so all runs share them.
    os.environ.setdefault("WORKBENCH_CPU_LIBRARIES", str(ROOT / ".pytest_cache" / "interpreter"))


def notebooks_cache(config):
    """Each tutorial is run as it is, as it was released and in a browser, so all workers share their builds."""
    folder = config._tmp_path_factory.getbasetemp()
    return (folder.parent if hasattr(config, "workerinput") else folder) / "notebooks"


class NotebookKernels:
    """A plugin of its own, since this file's hooks do not reach notebooks/."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item):
        with pytest.MonkeyPatch.context() as patch:
            if item.path.suffix == ".ipynb":  # its kernel starts here
                patch.setenv("WORKBENCH_CACHE_DIR", str(notebooks_cache(item.config)))
            return (yield)


def pytest_collection_modifyitems(config, items):
    for item in items:
        is_long = item.get_closest_marker("long") or (item.nodeid.startswith(LONG_NOTEBOOKS) and driver.absence())
        if is_long and not config.getoption("long"):
            item.add_marker(pytest.mark.skip(reason="needs --long"))
        if item.nodeid.startswith("notebooks/pytorch/") and not importlib.util.find_spec("torch"):
            item.add_marker(pytest.mark.skip(reason="needs PyTorch"))
        if item.get_closest_marker("gpu") and (reason := driver.absence()):
            item.add_marker(pytest.mark.skip(reason=f"needs a GPU, and {reason}"))
        if item.get_closest_marker("no_gpu") and not driver.absence():
            item.add_marker(pytest.mark.skip(reason="this is about a machine with no GPU"))


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts a background job with SIGINT ignored, and some tests stop a spinning kernel with it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    os.environ["WORKBENCH_CACHE_DIR"] = str(folder)
    workbench.settings.cache_dir = folder
    (builds := folder / "builds").mkdir()
    if IS_SANITIZED and LAST_BUILDS.exists():
        shutil.copytree(LAST_BUILDS, builds, dirs_exist_ok=True)
    yield
    if os.environ.get("WORKBENCH_KEEP_BUILDS"):
        shutil.copytree(builds, LAST_BUILDS, dirs_exist_ok=True, ignore=shutil.ignore_patterns("unfinished-*"))


@pytest.fixture(scope="session", autouse=True)
def tools_without_sanitizers():
    """`make sanitizers` preloads the address sanitizer for the interpreter's sake, and nvcc crashes under it."""
    start = tools.start

    def without_preload(command, env=None, **options):
        # Our own workers are started with no environment of their own, and keep it.
        return start(command, env=env and {**env, "LD_PRELOAD": ""}, **options)

    with pytest.MonkeyPatch.context() as patch:
        if IS_SANITIZED:
            patch.setattr(tools, "start", without_preload)
        yield


@pytest.fixture(autouse=True)
def restored_settings(session_cache):
    before = dict(vars(workbench.settings))
    yield
    vars(workbench.settings).update(before)
    notices._shown.clear()
    schedule._latest_twins = ()


@pytest.fixture(scope="session")
def toolchain():
    return current_toolchain()


@pytest.fixture
def with_nvcc(toolchain):
    if not toolchain.find("nvcc"):
        pytest.skip("this toolkit has no nvcc")


@pytest.fixture
def python():
    """Runs code in a new process, and returns what it printed."""

    def run(code, *, cwd=None, check=True, **variables):
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": paths, **{name: str(value) for name, value in variables.items()}}
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=cwd, env=environment, capture_output=True, text=True, timeout=180
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def shell():
    """A new IPython shell with the extension loaded."""
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    main = sys.modules["__main__"]
    instance = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    instance.run_line_magic("load_ext", "workbench")
    yield instance
    InteractiveShell.clear_instance()
    pch.expects_edits = False
    sys.modules["__main__"] = main


def _executors(*on_gpu):
    """A fixture that runs a test under these executors of a GPU, if the machine has one, and under the CPU's."""

    @pytest.fixture(params=[*(pytest.param(name, marks=pytest.mark.gpu) for name in on_gpu), "cpu"])
    def choose(request):
        workbench.settings.executor = request.param
        return request.param

    return choose


executor = _executors("guarded", "direct")
isolated_executor = _executors("guarded")  # those that survive a fault


@pytest.fixture
def gpu_executor(executor):
    if executor == "cpu":
        pytest.skip("this is about a GPU's executors")
    return executor


@pytest.fixture
def cell(shell, tmp_path, monkeypatch):
    """Runs a magic in an empty folder, and gives the module that it binds as `m`."""
    (tmp_path / "notebook").mkdir()
    monkeypatch.chdir(tmp_path / "notebook")

    def run(line, body):
        name, _, flags = line.partition(" ")
        shell.run_cell_magic(name, flags, body)
        return shell.user_ns.get("m")

    yield run
    notebook.clear()
