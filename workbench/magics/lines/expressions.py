"""The line of a magic that reports on something: its flags, and the launch, value or path that it is about."""

from __future__ import annotations

import argparse
import ast
import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from IPython.core.error import UsageError

from workbench.api.handles.extension_call import ExtensionCall, executor_of
from workbench.common.wording import guess
from workbench.magics.parsing import MagicParser, split_words

if TYPE_CHECKING:
    from workbench.api.launches.launch import Launch

_PIECE = re.compile(r""""(?:\\.|[^"\\])*"|(?<!\w)[bfr]{0,2}'(?:\\.|[^'\\])*'|\s+|.""", re.DOTALL)
_IS_CODE = re.compile(r"""[^"']*[(\[](?:.*[)\]])?[^"']*""")  # its quotes are inside brackets: Python's, or C++'s
_STRING_OR_TEMPLATE = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?<![\w.])(?:\w+::)*(?P<name>\w+)\s*<""")
_LOOKS_LIKE_PATH = re.compile(r"[\w~+ -]*[./][\w~+ ./-]*")


class Scope(NamedTuple):
    """The variables that a magic's line can name: the notebook's, and those of a function that holds the line."""

    globals: dict[str, Any]
    locals: dict[str, Any]

    def merged(self) -> dict[str, Any]:
        return {**self.globals, **self.locals}


def split_flags(parser: MagicParser, line: str) -> tuple[argparse.Namespace, str]:
    """Splits a line into its flags and the Python expression or path, which flags may precede or follow.

    A value is quoted, or in brackets, or a list that may have spaces beside its commas.
    """
    switches = {name for name, action in parser._option_string_actions.items() if action.nargs == 0}
    words, flags, rest, flag_after_it = _word_spans(line), [], "", ""
    while words:
        start, stop = words.pop(0)
        name, equals, value = line[start:stop].partition("=")
        if line[start:stop] == "#":  # a comment, whose flags do not count
            rest += line[len(line[:start].rstrip()) :]
            break
        if name in switches and not equals:
            flags.append(name)
        elif re.fullmatch(r"--[a-z][\w-]*", name):
            while words and (not value or _continues(value, line[slice(*words[0])])):
                word = line[slice(*words.pop(0))]
                value += word if value else word.removeprefix("=")
            flags.append(
                f"{name}={value if _IS_CODE.fullmatch(value) else ''.join(split_words(value))}" if value else name
            )
            flag_after_it = name if rest else ""
        elif flag_after_it and line[start] != "#":  # or `x + y --bytes 12 * n` would time `x + y * n`
            parser.error(f"{line[start:]!r} is left over after {flag_after_it}. Quote a value that has spaces")
        else:
            rest += line[len(line[:start].rstrip()) : stop]
    return parser.parse_args(flags), rest.strip()


def first_word(line: str) -> tuple[str, str]:
    """The word, without the quotes around it if it has them, and the rest of the line."""
    start, stop = [*_word_spans(line), (0, 0)][0]
    word = line[start:stop]
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] in "\"'" else word, line[stop:]


def _continues(value: str, word: str) -> bool:
    return word.startswith(",") or (value.endswith(",") and not word.startswith("--"))


def _word_spans(line: str) -> list[tuple[int, int]]:
    """Spaces inside quotes, or inside brackets that close, do not end a word."""
    pieces = list(_PIECE.finditer(line))
    opened, enclosed = [], set[int]()
    for index, piece in enumerate(pieces):
        if piece[0] in ("(", "[", "{"):
            opened.append(index)
        elif piece[0] in (")", "]", "}") and opened:
            enclosed.update(range(opened.pop(), index))
    spans: list[tuple[int, int]] = []
    for index, piece in enumerate(pieces):
        if index in enclosed or not piece[0].isspace():
            joins = spans and spans[-1][1] == piece.start()
            spans.append((spans.pop()[0] if joins else piece.start(), piece.end()))
    return spans


def with_instances(expression: str, scope: Scope) -> str:
    """Turns C++'s `reduce<float, 256>` into `reduce.instance("float, 256")`, wherever the name is a kernel's."""
    if "<" not in expression:
        return expression
    from workbench.api.handles.kernel import Kernel
    from workbench.api.launches.brackets import Launchable
    from workbench.magics.names import Unbuilt

    namespace, pieces, copied = scope.merged(), [], 0
    for match in _STRING_OR_TEMPLATE.finditer(expression):
        value = namespace.get(name := match["name"])
        if match.start() >= copied and isinstance(value, Launchable | Unbuilt):
            if isinstance(value, Kernel):
                raise UsageError(f"{name} is not a template, so it takes no arguments in < >.")
            end = _closing_angle(expression, match.end())
            pieces += [expression[copied : match.start()], f"{name}.instance({expression[match.end() : end]!r})"]
            copied = end + 1
    return "".join([*pieces, expression[copied:]])


def _closing_angle(text: str, start: int) -> int:
    angles, brackets = 1, 0
    for at, character in enumerate(text[start:], start):
        brackets += (character in "([{") - (character in ")]}")
        angles += 0 if brackets else (character == "<") - (character == ">")
        if not angles:
            return at
    raise UsageError(f"The < after {text[: start - 1].split()[-1]} is never closed by a >.")


def is_lookup(node: ast.expr) -> bool:
    """Whether evaluating it has no side effect, unlike the `x.add_(1).sum` of `x.add_(1).sum()`."""
    if isinstance(node, ast.Call):
        return method_called(node) in ("configure", "instance")
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute | ast.Subscript) and is_lookup(node.value))


def method_called(node: ast.expr) -> str | None:
    return node.func.attr if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else None


def parse(expression: str, scope: Scope) -> ast.expr:
    try:
        return ast.parse(with_instances(expression, scope).strip(), mode="eval").body
    except SyntaxError:
        raise UsageError(f"Give a launch, such as kernel[grid, block](...), not {expression!r}.") from None


def launch_from(expression: str, scope: Scope) -> Launch:
    """A Launch, or `kernel[grid, block](...)`, which is bound and not run."""
    from workbench.api.launches.launch import Launch

    refusal = UsageError(
        f"{expression.strip()} is not a launch of a Workbench kernel. Write kernel[grid, block](...), or a bound "
        "launch. A kernel of Triton, CuPy or Numba cannot be run by this magic, but %cuda_profile and %cuda_time take "
        "its launch, and workbench.inspect, workbench.advise and workbench.diff take the kernel itself."
    )
    node = parse(expression, scope)

    def in_place_of(callee: Any) -> Any:
        if isinstance(callee, ExtensionCall):
            return functools.partial(only_launch, callee, True)
        # `f[...](...)` or `f(...)(...)` is another library's launch, since `evaluate` binds ours.
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Subscript | ast.Call):
            raise refusal
        return callee

    if not isinstance(launch := evaluate(node, scope, in_place_of), Launch):
        raise refusal
    return launch


def only_launch(callee: Any, is_needed: bool, /, *values: Any, **named: Any) -> Any:
    """A PyTorch extension's function is called, and gives its launch if it makes just one.

    The CPU measures one launch at a time, so there it has to.
    """
    from workbench.runtime.executors.choosing import would_use_cpu

    if len(launches := callee.launches(*values, **named)) == 1:
        return launches[0]
    if is_needed or would_use_cpu(executor_of(callee)):
        names = ", ".join(each.kernel.name for each in launches[:8]) or "no kernel"
        raise UsageError(f"{callee.name} launches {names}. Choose one launch, as in {callee.name}.launches(...)[0].")
    return None


def names_path(text: str, scope: Scope) -> bool:
    """A variable wins over a file of the same name."""
    return text not in scope.merged() and os.path.exists(os.path.expanduser(text))


def value_or_path(text: str, scope: Scope) -> Any:
    if not text:
        raise UsageError("Say what to inspect, as in: %cuda_inspect saxpy")
    if names_path(text, scope):
        return Path(text).expanduser()
    try:
        return evaluate(ast.parse(with_instances(text, scope), mode="eval").body, scope)
    except (NameError, SyntaxError, AttributeError, TypeError) as error:
        if _LOOKS_LIKE_PATH.fullmatch(text):
            folder = os.path.dirname(text)
            beside = (os.path.join(folder, each.name) for each in Path(os.path.expanduser(folder)).glob("*"))
            raise UsageError(f"There is no file {text}.{guess(text, beside)} As Python, it fails: {error}.") from None
        if isinstance(error, AttributeError | TypeError):
            raise
        raise UsageError(f"{text} is not a file, nor an expression that Python can evaluate: {error}.") from None


def evaluate(node: ast.expr, scope: Scope, in_place_of: Callable[[Any], Any] = lambda callee: callee) -> Any:
    """Our `kernel[grid, block](...)` is bound and not run, and so is a host function's call.

    Any other call is made, to `in_place_of(callee)`, since it may give a launch, or a kernel as Triton's does.
    """
    from workbench.api.handles.functions import HostFunction
    from workbench.api.launches.brackets import Configured

    def binding(callee: Any) -> Any:
        return callee.bind if isinstance(callee, Configured | HostFunction) else in_place_of(callee)

    if isinstance(node, ast.Call):
        node = ast.Call(ast.Call(ast.Name("_binding", ast.Load()), [node.func], []), node.args, node.keywords)
    return value_of(node, scope.merged() | {"_binding": binding})


def as_function(node: ast.expr, namespace: dict[str, Any]) -> Any:
    """A function that evaluates the expression each time that it is called."""
    return value_of(ast.Lambda(ast.arguments([], [], None, [], [], None, []), node), namespace)


def value_of(node: ast.expr, namespace: dict[str, Any]) -> Any:
    """Takes one namespace, because a lambda or a generator in the expression would not see `eval`'s locals."""
    return eval(compile(ast.fix_missing_locations(ast.Expression(node)), "<magic>", "eval"), namespace)
