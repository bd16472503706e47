"""A sweep: its progress, its table and its failures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from workbench.common.wording import count
from workbench.features.timing.view import conditions, rates, table_of_times, with_spread
from workbench.features.tuning import plot
from workbench.features.tuning.trials import FAILURES, Outcome, Trial, rankings, tally
from workbench.views import html
from workbench.views.quantities import columns, duration

_BAR, _SHOWN, _FAILURES_SHOWN, _MOST_IN_HTML = 20, 10, 3, 500
_SEVERAL = "Each variant ran on one of these GPU models, and is ranked only against others that ran on the same."


def progress_line(outcomes: Sequence[Outcome], total: int) -> str:
    filled = _BAR * len(outcomes) // total
    line = f"{'█' * filled}{'░' * (_BAR - filled)} {len(outcomes):,} of {total:,}"
    times = [outcome.timing for outcome in outcomes if outcome.timing]
    is_one_model = len({time.gpu for time in times}) == 1
    return f"{line}, best {duration(min(time.median for time in times))}" if is_one_model else line


def spelled(value: Any) -> str:
    if isinstance(value, tuple | list):
        is_words = all(isinstance(each, str) for each in value)
        return (" " if is_words else "x").join(map(str, value)) or "(none)"
    return getattr(value, "__name__", None) or str(value)


def _settings(trial: Trial) -> str:
    return " ".join(f"{name}={spelled(value)}" for name, value in trial.parameters.items()) or "as it is"


def describe(trial: Trial) -> str:
    if trial.timing:
        return f"<{_settings(trial)}: {with_spread(trial.timing)} on {trial.gpu}>"
    return f"<{_settings(trial)}: {trial.status}. {_gist(trial.message)}>"


def _gist(message: str) -> str:
    lines = message.strip().splitlines() or [""]
    return next((line for line in lines if "error:" in line), lines[0]).strip()


def _title(name: str, trials: Sequence[Trial]) -> str:
    counts = ", ".join(f"{number:,} {status}" for status, number in tally(trial.status for trial in trials).items())
    return f"Tuning of {name}, {count(len(trials), 'variant')}: {counts}"


def _notes(ranked: dict[str, list[Trial]], resumed: int) -> list[str]:
    return [_SEVERAL] * (len(ranked) > 1) + [f"{resumed:,} of them were run before an interrupt."] * bool(resumed)


def _table(ranked: Sequence[Trial]) -> list[list[str]]:
    """The rows of the ranking, of which the first is the heading."""
    times = [trial.timing for trial in ranked if trial.timing]
    rows = [[*ranked[0].parameters, "time", "", "registers", *[""] * len(rates(times[0]))]]
    for trial, time in zip(ranked, times, strict=True):
        ratio = f"{time.median / times[0].median:.2f}x"
        rows.append(
            [*map(spelled, trial.parameters.values()), with_spread(time), ratio, str(trial.registers), *rates(time)]
        )
    return rows


def _heading(ranked: Sequence[Trial]) -> str:
    assert ranked[0].timing
    return f"Fastest {conditions(ranked[0].gpu, ranked[0].timing.cold)}:"


def _failures(trials: Sequence[Trial], most: int) -> Iterator[str]:
    for status in FAILURES:
        failed = [trial for trial in trials if trial.status == status]
        yield from (f"{status}, with {_settings(trial)}: {_gist(trial.message)}" for trial in failed[:most])
        yield from [f"{status}: {len(failed) - most:,} more"] * (len(failed) > most)


def as_text(name: str, trials: Sequence[Trial], resumed: int) -> str:
    by_gpu, lines = rankings(trials), [_title(name, trials)]
    for ranked in by_gpu.values():
        lines += [_heading(ranked), *columns(_table(ranked[:_SHOWN]), "  ")]
        lines += [f"  and {len(ranked) - _SHOWN:,} slower"] * (len(ranked) > _SHOWN)
    return "\n".join([*lines, *_failures(trials, _FAILURES_SHOWN), *_notes(by_gpu, resumed)])


def as_html(name: str, trials: Sequence[Trial], resumed: int) -> str:
    by_gpu, parts = rankings(trials), [html.preformatted(_title(name, trials))]
    for ranked in by_gpu.values():
        heading, *rows = _table(ranked[:_MOST_IN_HTML])
        parts += [html.preformatted(_heading(ranked)), table_of_times(rows[:_SHOWN], heading)]
        if rest := rows[_SHOWN:]:
            parts.append(html.details(f"The next {len(rest):,}", table_of_times(rest, heading), style=html.MONO))
        parts.append(plot.image(ranked, spelled))
    if failures := "\n".join(_failures(trials, _MOST_IN_HTML // len(FAILURES))):
        is_short = failures.count("\n") < _SHOWN
        parts.append(html.details("Those that failed", html.preformatted(failures), style=html.MONO, is_open=is_short))
    return html.frame(parts, (html.preformatted(note, html.MUTED) for note in _notes(by_gpu, resumed)))
