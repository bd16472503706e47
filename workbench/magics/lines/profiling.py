"""%cuda_profile."""

from __future__ import annotations

import argparse
import ast
import functools
from typing import Any

from IPython.core.error import UsageError

from workbench.api.handles.extension_call import ExtensionCall
from workbench.magics.lines import expressions
from workbench.magics.lines.expressions import Scope
from workbench.magics.parsing import MagicParser, split_words

PARSER = MagicParser(
    "%cuda_profile",
    "Profile a launch, a module's program, or the kernels of any Python call. On the CPU, count what each line does.",
)
PARSER.usage = "%%cuda_profile [FLAGS] kernel[grid, block](...) | LAUNCH | MODULE | EXPRESSION"
PARSER.add_argument("--analysis", metavar="A,B", help="collect only what these need (default: all)")
PARSER.add_argument("--kernels", metavar="A,B", help="of a program, a host function or a call (default: the hottest)")
PARSER.add_argument("--metrics", action="append", metavar="A,B", help="also collect these, by Nsight Compute's names")
PARSER.add_argument("--args", metavar='"WORDS"', help="a program's arguments")
PARSER.add_argument("--dry-run", action="store_true", help="show the counters, and run nothing")
PARSER.add_argument("--save", metavar="FILE", help="also write the report, as FILE.ncu-rep")
PARSER.add_argument("--timeout", type=float, metavar="SECONDS", help="the time limit for each run")


class _WouldRun(Exception):
    """The expression is work for the GPU, which must not be done now."""


def run(flags: argparse.Namespace, expression: str, scope: Scope) -> Any:
    from workbench.api.handles.module import Module
    from workbench.api.launches.launch import Launch
    from workbench.features.profiling.result import report_path

    if flags.save is not None and flags.dry_run:
        raise UsageError("A dry run makes no report, so it takes no --save.")
    path = None if flags.save is None else report_path(flags.save)
    node = expressions.parse(expression, scope)
    try:
        target = _subject(node, scope, flags.dry_run)
    except _WouldRun:
        target = None
    if flags.args is not None and not isinstance(target, Module):
        raise UsageError("--args is for a module's program. A launch has its arguments already.")
    if not isinstance(target, Launch | Module):
        return _profile_call(flags, expression.strip(), node, target, scope)
    options = {"arguments": split_words(flags.args)} if flags.args else {}
    result = target.profile(
        flags.analysis,
        kernels=flags.kernels,
        metrics=flags.metrics,
        dry_run=flags.dry_run,
        timeout=flags.timeout,
        **options,
    )
    if path and not result.problem:
        result.save(path)
    return result


def _subject(node: ast.expr, scope: Scope, is_dry_run: bool) -> Any:
    """The expression's value, which may be a launch. In a dry run, or with no GPU, a Python call is not made."""
    from workbench.api.launches.brackets import Launchable
    from workbench.runtime.gpu import driver

    may_run = not (is_dry_run or driver.absence())
    # The CPU can count the launches of a PyTorch extension's function, which has to be called to find them.
    lists_launches = expressions.method_called(node.value if isinstance(node, ast.Subscript) else node) == "launches"

    def in_place_of(callee: Any) -> Any:
        if isinstance(callee, ExtensionCall) and not is_dry_run:
            return functools.partial(expressions.only_launch, callee, False)
        if not (may_run or isinstance(callee, Launchable)):  # a kernel only says that it needs a shape
            raise _WouldRun
        return callee

    if expressions.method_called(node) == "bind" or isinstance(node, ast.Lambda) or (lists_launches and not is_dry_run):
        return expressions.evaluate(node, scope)
    is_lookup = expressions.is_lookup(node.func if isinstance(node, ast.Call) else node)
    if not (may_run or is_lookup or expressions.looks_like_launch(node)):
        raise _WouldRun
    return expressions.evaluate(node, scope, in_place_of)


def _profile_call(flags: argparse.Namespace, expression: str, node: ast.expr, value: Any, scope: Scope) -> Any:
    """`value` is what the expression has just given, or None if it was not run."""
    from workbench.features.profiling.functions import profile, profile_call

    if not flags.dry_run and (flags.save is not None or flags.timeout is not None):
        raise UsageError("A Python call runs in this process, so it takes neither --save nor --timeout.")
    if callable(value) and not isinstance(node, ast.Call):
        return profile(value, flags.analysis, kernels=flags.kernels, metrics=flags.metrics, dry_run=flags.dry_run)
    if isinstance(node, ast.Name | ast.Attribute) and expressions.is_lookup(node):
        raise UsageError(f"{expression} is not a launch, a module or a function. Give a call, such as model(x).")
    choices = flags.analysis, flags.kernels, flags.metrics, flags.dry_run
    return profile_call(expressions.as_function(node, scope.merged()), expression, *choices, is_warm=True)
