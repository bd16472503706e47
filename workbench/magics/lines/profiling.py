"""%cuda_profile."""

from __future__ import annotations

import argparse
import ast
import functools
import sys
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
PARSER.add_argument("--analysis", action="append", metavar="A,B", help="collect only what these need (default: all)")
PARSER.add_argument(
    "--kernels", action="append", metavar="A,B", help="of a program, a host function or a call (default: the hottest)"
)
PARSER.add_argument("--metrics", action="append", metavar="A,B", help="also collect these, by Nsight Compute's names")
PARSER.add_argument("--args", metavar='"WORDS"', help="a program's arguments")
PARSER.add_argument("--dry-run", action="store_true", help="show the counters, and run nothing")
PARSER.add_argument("--save", metavar="FILE", help="also write the report, as FILE.ncu-rep")
PARSER.add_argument("--timeout", type=float, metavar="SECONDS", help="the time limit for each run")


def run(flags: argparse.Namespace, expression: str, scope: Scope) -> Any:
    from workbench.api.handles.module import Module
    from workbench.api.launches.launch import Launch
    from workbench.features.profiling.result import report_path

    if flags.save is not None and flags.dry_run:
        raise UsageError("A dry run makes no report, so it takes no --save.")
    path = None if flags.save is None else report_path(flags.save)
    node = expressions.parse(expression, scope)
    target = expressions.evaluate(node, scope, functools.partial(_in_place_of, is_dry_run=flags.dry_run))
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


def _in_place_of(callee: Any, is_dry_run: bool) -> Any:
    """A dry run calls no model or extension. It has to make any other call, which may give a launch."""
    torch = sys.modules.get("torch")
    if is_dry_run and (isinstance(callee, ExtensionCall) or (torch and isinstance(callee, torch.nn.Module))):
        return lambda *values, **named: None
    return functools.partial(expressions.only_launch, callee, False) if isinstance(callee, ExtensionCall) else callee


def _profile_call(flags: argparse.Namespace, expression: str, node: ast.expr, value: Any, scope: Scope) -> Any:
    """`value` is what the expression has just given."""
    from workbench.features.profiling.functions import profile, profile_call

    if not flags.dry_run and (flags.save is not None or flags.timeout is not None):
        raise UsageError("A Python call runs in this process, so it takes neither --save nor --timeout.")
    if callable(value) and not isinstance(node, ast.Call):
        return profile(value, flags.analysis, kernels=flags.kernels, metrics=flags.metrics, dry_run=flags.dry_run)
    if isinstance(node, ast.Name | ast.Attribute) and expressions.is_lookup(node):
        raise UsageError(f"{expression} is not a launch, a module or a function. Give a call, such as model(x).")
    choices = flags.analysis, flags.kernels, flags.metrics, flags.dry_run
    return profile_call(expressions.as_function(node, scope.merged()), expression, *choices, is_warm=True)
