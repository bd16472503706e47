"""Shows a result as two outputs: a static one that is always readable, and the widget under it.

One output cannot be both. In a trusted notebook Jupyter prefers the widget, even when its kernel is gone.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from workbench.views import html
from workbench.views.jupyter import Answerer, running_cell, running_kernel, running_request

if TYPE_CHECKING:
    from workbench.views.widget import InspectorWidget

WIDGET_MIME = "application/vnd.jupyter.widget-view+json"
# Hides the output that follows, unless a widget is alive in it: it would say "model not found".
_HIDE_DEAD_WIDGET = (
    '<span class="wb-before-live"></span><style>.jp-OutputArea-child:has(.wb-before-live)'
    "+.jp-OutputArea-child:not(:has(.wb-live)){display:none}</style>"
)
# Hides its own output while a widget is alive in the next one. The classes are of the element around each output in
# JupyterLab, VS Code and Colab.
_GIVES_WAY = (
    '<span class="wb-gives-way"></span><style>:is(.jp-OutputArea-child,.output_container,.display_data)'
    ":has(.wb-gives-way):has(+* .wb-live)>*{display:none!important}</style>"
)


def show_either(value: Any, answers: Callable[[], Answerer], tab: str) -> None:
    """Shows a value whose widget draws all that its static HTML does, so the HTML is hidden while it is alive."""
    show_with_widget({"text/plain": repr(value), "text/html": value._repr_html_() + _GIVES_WAY}, answers, None, tab)


def show_with_widget(
    bundle: dict[str, str],
    answers: Callable[[], Answerer],
    symbol: str | None,
    tab: str | None,
    cell: str | None = None,
) -> InspectorWidget | None:
    """`bundle` is the static output, as text and HTML. `answers` is called on the widget's first question.

    `cell` is the id of the cell whose own build this is. The result is None where no widget can be shown.
    """
    from IPython.core.getipython import get_ipython
    from IPython.display import display

    if get_ipython() is None:
        print(bundle["text/plain"])
        return None
    if (kernel := running_kernel()) is None:
        display(bundle, raw=True)
        return None
    try:
        from workbench.views import widget
    except ImportError as error:
        hint = html.preformatted(f"For the inspector, run: pip install anywidget ({error})", html.MUTED)
        bundle["text/html"] += html.render(hint)
        display(bundle, raw=True)
        return None
    display({**bundle, "text/html": bundle["text/html"] + _HIDE_DEAD_WIDGET}, raw=True)
    live = widget.InspectorWidget(answers, symbol, tab, cell)
    widget.keep(live, running_cell(kernel), running_request(kernel))
    view = {"version_major": 2, "version_minor": 0, "model_id": live.model_id}
    _, metadata = live._repr_mimebundle_()  # on Colab, this names the widget manager that can show it
    with _without_flush(getattr(get_ipython(), "display_pub", None)):
        display({WIDGET_MIME: view, "text/plain": ""}, metadata=metadata, raw=True)
    return live


@contextlib.contextmanager
def _without_flush(publisher: Any) -> Iterator[None]:
    """Skips the flush that ipykernel makes before a display. It has just flushed, and waiting slows each edit."""
    vars(publisher)["_flush_streams"] = lambda: None
    try:
        yield
    finally:
        vars(publisher).pop("_flush_streams", None)
