"""Builds a draft, and tells the page and the cell's inspector what came of it."""

from __future__ import annotations

import contextvars
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from workbench.api.builds.building import Prepared
from workbench.api.handles.module import Module, compiled_of, summary_of
from workbench.api.launches import twins_ahead
from workbench.engine.compilers.pytorch_gaps import NeedsRealHeaders
from workbench.formats.reports.diagnostics import Diagnostic
from workbench.magics.drafts.channel import Reply
from workbench.magics.drafts.following import Following
from workbench.magics.drafts.marks import marks_of
from workbench.magics.drafts.reading import NoDraft, check_only_builds
from workbench.magics.drafts.scheduler import Draft, Scheduler, Worker

if TYPE_CHECKING:
    from workbench.views.widget import InspectorWidget

# Gives the module, and the hints about it that a run would show.
Building = Callable[[], tuple[Module, list[Diagnostic]]]
Plan = tuple[Prepared, Building]


class Drafter:
    def __init__(self, shell: Any) -> None:
        self.scheduler, self._builds = Scheduler(shell), Worker()
        self._inspectors: weakref.WeakValueDictionary[str, Following] = weakref.WeakValueDictionary()

    def follow(self, cell_id: str, widget: InspectorWidget, module: Module) -> None:
        """The widget shows the cell's run, and will show its drafts."""
        self._inspectors[cell_id] = Following(widget, module, self.scheduler)

    def start(self, cell_id: str, text: str, plan: Callable[[], Plan], reply: Reply) -> None:
        """`plan` is called on this thread, since it reads the notebook's variables and the current GPU."""
        if (draft := self.scheduler.begin(text)) is None:
            return reply(None)
        context = contextvars.copy_context()
        context.run(draft.work.join)
        try:
            draft.prepared, build = context.run(plan)
            check_only_builds(draft.prepared)
        except NoDraft as reason:
            draft.is_done.set()
            if inspector := self._inspectors.get(cell_id):
                inspector.leave(f"Not built, because {reason}.")
            return reply(None)
        except Exception as error:
            draft.error = error
            return self._finish(cell_id, draft, None, (), reply)
        draft.work.on_likely_errors = lambda diagnostics: reply(marks_of(diagnostics, None), final=False)
        self._builds.add(lambda: context.run(self._build, cell_id, draft, build, reply))

    def _build(self, cell_id: str, draft: Draft, build: Building, reply: Reply) -> None:
        module, diagnostics = None, []
        try:
            module, hints = build()
            diagnostics = [*summary_of(module).diagnostics, *hints]
        except KeyboardInterrupt:
            draft.work.stopped = True
        except NeedsRealHeaders as reason:
            if inspector := self._inspectors.get(cell_id):
                inspector.leave(f"Not built, because {reason}.")
            draft.work.stopped = True
        except Exception as error:  # on a thread, it would be printed under some cell
            draft.error = error
        self._finish(cell_id, draft, module, diagnostics, reply)
        if module and not draft.work.stopped:
            twins_ahead.after_draft(compiled_of(module))

    def _finish(
        self, cell_id: str, draft: Draft, module: Module | None, diagnostics: Sequence[Diagnostic], reply: Reply
    ) -> None:
        was_cancelled = draft.work.stopped
        draft.is_done.set()
        if was_cancelled:
            return reply(None)
        marks = marks_of(getattr(draft.error, "diagnostics", diagnostics), draft.error)
        if (inspector := self._inspectors.get(cell_id)) and module:
            inspector.show(module)
        elif inspector:
            first = next(mark for mark in marks if mark["severity"] == "error")
            inspector.leave(f"Line {first['line']}: {first['message']}")
        reply(marks)
