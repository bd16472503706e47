"""From running an edited cell to its result, with no pause after the last key and with one of a second.

Times are taken at the page's end of a real kernel, so each contender's has Jupyter's own round trip in it.
With no GPU the cells only build, and their rows have no target.
"""

import ast
import itertools
import statistics
import time

from tests.benchmarks.edits import CELLS, WAYS
from tests.benchmarks.harness import Row, at_most, duration, faster, timed
from tests.benchmarks.leaks import MARKS, levels_off
from tests.benchmarks.page import PAUSE_SECONDS, open_page
from tests.benchmarks.programs import PROGRAM, peers_flags
from workbench.api.environment import current_toolchain
from workbench.runtime.gpu import driver

PLAIN = CELLS["plain kernel"]
LAUNCHES = WAYS, "float(y.get()[0])", lambda number, printed, value: float(value) == 256 + number
BUILDS = {"build only": lambda source: f"%%cuda\n{source}", "NVRTC alone": lambda source: f"by_nvrtc({source!r})"}
PROGRAMS = {"run": BUILDS["build only"], "nvcc4jupyter": lambda source: f"theirs.cuda({peers_flags()!r}, {source!r})"}
FOR_LAUNCHES = "from tests.benchmarks.edits import Contenders\nContenders()"
FOR_BUILDS = "%load_ext workbench\nfrom tests.benchmarks.drafts import by_nvrtc"
# Both use the same nvcc.
FOR_PROGRAMS = """from nvcc4jupyter import NVCCPlugin
import os
from workbench.api.environment import current_toolchain
os.environ["PATH"] = f"{current_toolchain().find('nvcc').parent}{os.pathsep}{os.environ['PATH']}"
os.environ["LIBRARY_PATH"] = str(current_toolchain().nvrtc.parent)
theirs = NVCCPlugin(get_ipython())
%load_ext workbench"""
FOR_PRECOMPILED_HEADERS = """import threading
for thread in threading.enumerate():
    if thread.name in ("workbench-pch", "workbench-host-pch"):
        thread.join()"""
_numbers = itertools.count(1)


def by_nvrtc(source):
    """The peer on a machine with no GPU, where neither CuPy nor cuda.core can build."""
    from cuda.bindings import nvrtc

    toolchain = current_toolchain()
    options = ["-arch=sm_90", "-std=c++17", *(f"-I{folder}" for folder in toolchain.include_dirs)]
    options += ["--no-cache"] if toolchain.release >= (12, 9) else []
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"k.cu", 0, [], [])
    [status] = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
    nvrtc.nvrtcDestroyProgram(program)
    assert not status, status


class Edits:
    """Edits of one source. `ways` gives each contender's cell, and `is_right` checks what a numbered edit gave."""

    def __init__(self, page, source, ways, expression="None", is_right=lambda number, printed, value: True):
        self.page, self.source, self.ways, self.expression, self.is_right = page, source, ways, expression, is_right
        self.ours = [way for way, cell in ways.items() if cell("").startswith("%%cuda")]

    def _next(self, way):
        number = next(_numbers)
        return number, self.ways[way](self.source.replace("EDIT", str(number)))

    def seconds(self, way, pause=0.0, after_older_draft=False):
        """The page sends nothing for a Python cell, nor for one that is run before its own pause is over."""
        if after_older_draft:
            self.page.draft(self._next(way)[1])
            time.sleep(0.01)
        number, text = self._next(way)
        last_key = time.perf_counter()
        if way in self.ours and pause >= PAUSE_SECONDS:
            time.sleep(PAUSE_SECONDS)
            self.page.draft(text)
        time.sleep(max(0, last_key + pause - time.perf_counter()))
        started = time.perf_counter()
        result = self.page.run(text, self.expression)
        seconds = time.perf_counter() - started
        assert self.is_right(number, *result), (way, number, result)
        return seconds

    def medians(self, rounds, pause=0.0):
        """Our ways' times, and then the faster peer's name and time. They take turns."""
        turns = [{way: self.seconds(way, pause) for way in self.ways} for _ in range(rounds)]
        times = {way: statistics.median(turn[way] for turn in turns) for way in self.ways}
        peer = min(set(self.ways) - set(self.ours), key=times.get)
        return {way: times[way] for way in self.ours}, (peer, times[peer])

    def rows(self, name, rounds, at_once, after_pause):
        """`at_once` and `after_pause` each make a row from a name, our time, and the peer's name and time."""
        first, rows = self.ours[0], []
        series = [self.seconds(first) for _ in range(4)]
        self.page.run(FOR_PRECOMPILED_HEADERS, cell="other")
        (direct, peer), (paused, paused_peer) = self.medians(rounds), self.medians(min(rounds, 11), pause=1.0)
        for way in self.ours:
            rows.append(at_once(f"{name}, {way}, no pause", direct[way], *peer))
            rows.append(after_pause(f"{name}, {way}, after a pause of 1 s", paused[way], *paused_peer))
        if name == "CUB":
            limit = None if driver.absence() else 1
            rows.append(at_most("the slowest of its first four builds, no pause", max(series), *peer, limit))
        worst = {
            "as its own draft starts": {"pause": PAUSE_SECONDS},
            "as an older draft is built": {"after_older_draft": True},
        }
        for moment, how in worst.items():
            pairs = [(self.seconds(first, **how), self.seconds(first)) for _ in range(rounds)]
            ours, plain = map(statistics.median, zip(*pairs, strict=True))
            rows.append(at_most(f"{name}, run {moment}", ours, "with no draft", plain))
        return rows


def target(compare, figure):
    return lambda *row: compare(*row, None if driver.absence() else figure)


def kernel_rows(page):
    how = (BUILDS,) if driver.absence() else LAUNCHES

    def level(name, *times):
        """A guarded launch has its bounds checked."""
        return target(at_most, 1.25 if "guarded" in name else 1.05)(name, *times)

    return [
        *Edits(page, PLAIN, *how).rows("plain kernel", 41, level, target(faster, 5)),
        *([] if driver.absence() else unchecked_rows(page)),
        *Edits(page, CELLS["CUB"], *how).rows("CUB", 5, faster, target(faster, 20)),
        Row("an empty cell", duration(statistics.median(timed(page.run, "pass") for _ in range(41)))),
    ]


def unchecked_rows(page):
    page.run("import workbench\nbefore, workbench.settings.check_bounds = workbench.settings.check_bounds, 'never'")
    edits = Edits(page, PLAIN, {way: cell for way, cell in WAYS.items() if way != "direct"}, *LAUNCHES[1:])
    (direct, peer), (paused, paused_peer) = edits.medians(41), edits.medians(11, pause=1.0)
    page.run("workbench.settings.check_bounds = before")
    return [
        at_most("plain kernel, no bounds checks, no pause", direct["guarded"], *peer, 1.05),
        faster("plain kernel, no bounds checks, after a pause of 1 s", paused["guarded"], *paused_peer, 5),
    ]


def program_rows(page):
    page.run(FOR_PROGRAMS)
    edits = Edits(page, PROGRAM, PROGRAMS, is_right=lambda number, printed, _: f"result {2 + 2 * number}\n" in printed)
    return edits.rows("whole program", 3, target(faster, 1.7), target(faster, 4))


def underline_row(page, name, mistake):
    def underline():
        time.sleep(PAUSE_SECONDS)
        marks = next(page.draft("%%cuda\n" + PLAIN.replace("EDIT", f"{next(_numbers)} {mistake}")))
        assert [(mark["line"], mark["severity"]) for mark in marks[:1]] == [(5, "error")], marks

    seconds = statistics.median(timed(underline) for _ in range(21))
    return Row(f"last key to underline, {name}", duration(seconds), target="at most 0.5 s", met=seconds <= 0.5)


def memory_rows(page):
    """Of each four drafts, one is cancelled by the next, and one has an error."""
    page.run("from tests.benchmarks import leaks", cell="other")
    readings = []
    for number in range(1, MARKS[-1] + 1):
        replies = page.draft("%%cuda\n" + PLAIN.replace("EDIT", f"{next(_numbers)}{' +' * (number % 4 == 3)}"))
        if number % 4 != 1:
            assert bool([*replies][-1]) == (number % 4 == 3)
        if number in MARKS:
            both = "leaks.resident_bytes() >> 20, leaks.open_or_temporary_files()"
            readings.append(ast.literal_eval(page.run("pass", both, cell="other")[1]))
    names = ("memory with the compilers', MiB", "open and temporary files")
    return [
        levels_off(f"1,000 drafts: {name}", series, "drafts")
        for name, series in zip(names, zip(*readings, strict=True), strict=True)
    ]


def run():
    with open_page() as page:
        page.run(FOR_BUILDS if driver.absence() else FOR_LAUNCHES, cell="other")
        rows = kernel_rows(page)
        rows += [underline_row(page, "a syntax error", "+"), underline_row(page, "an undefined name", "+ missing")]
        rows += memory_rows(page)
    if driver.absence():
        return [*rows, Row("launches and whole programs", f"not measured: {driver.absence()}")]
    with open_page() as page:
        return [*rows, *program_rows(page)]
