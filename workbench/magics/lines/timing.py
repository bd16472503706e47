"""`%cuda_time`."""

from __future__ import annotations

import argparse
import ast
from typing import Any

from IPython.core.error import UsageError

from workbench.api.handles.extension_call import ExtensionCall
from workbench.magics.lines.expressions import (
    Scope,
    as_function,
    evaluate,
    is_lookup,
    method_called,
    value_of,
    with_instances,
)
from workbench.magics.parsing import MagicParser

PARSER = MagicParser("%cuda_time", "Time launches, and CuPy or PyTorch calls, on the GPU. Commas separate several.")
PARSER.usage = "%%cuda_time [FLAGS] kernel[grid, block](...) | LAUNCH | EXPRESSION [, ...] | {NAME: ..., ...}"
PARSER.add_argument("--bytes", metavar="EXPR", help="what one run reads and writes, for GB/s")
PARSER.add_argument("--flops", metavar="EXPR", help="its floating-point operations, for TFLOP/s")
PARSER.add_argument("--precision", help="whose peak counts, such as fp32 or fp16-tensor (default: from the PTX)")
PARSER.add_argument("--warm", action="store_true", help="start each run with the arrays in the L2 cache")
_EXAMPLE = "%cuda_time saxpy[grid, block](...), cupy.add(x, y)"


def run(flags: argparse.Namespace, expression: str, scope: Scope) -> Any:
    from workbench.features.timing.command import compare

    namespace, expression = scope.merged(), with_instances(expression, scope)
    sizes = {name: _number(name, getattr(flags, name), namespace) for name in ("bytes", "flops")}
    times = compare(contenders_in(expression, namespace), precision=flags.precision, cold=not flags.warm, **sizes)
    return times if len(times) > 1 else next(iter(times.values()))


def _number(flag: str, text: str | None, namespace: dict[str, Any]) -> Any:
    try:
        return None if text is None else eval(text, namespace)
    except (NameError, SyntaxError) as error:
        raise UsageError(f"--{flag} takes a Python expression, in brackets if it has spaces: {error}.") from None


def contenders_in(expression: str, namespace: dict[str, Any]) -> dict[str, Any]:
    from workbench.api.launches.launch import Launch
    from workbench.features.timing.command import numbered

    try:
        body = ast.parse(expression, mode="eval").body
    except SyntaxError:
        raise UsageError(f"Say what to time, as in: {_EXAMPLE}") from None
    if isinstance(body, ast.Dict) and all(body.keys):
        pairs = zip(filter(None, body.keys), body.values, strict=True)
        return numbered((str(value_of(key, namespace)), _contender(node, namespace)) for key, node in pairs)
    nodes = body.elts if isinstance(body, ast.Tuple | ast.List) else [body]
    found = [(node, ast.unparse(node), _contender(node, namespace)) for node in nodes]
    return numbered(
        (each.kernel.name if isinstance(each, Launch) and isinstance(node, ast.Call) else text, each)
        for node, text, each in found
    )


def _contender(node: ast.expr, namespace: dict[str, Any]) -> Any:
    """A name gives its value, a launch is bound, and any other expression is what to run."""
    from workbench.api.handles.functions import HostFunction
    from workbench.api.launches.brackets import Configured, Launchable
    from workbench.runtime.gpu import driver

    if isinstance(node, ast.Starred):
        raise UsageError("%cuda_time cannot unpack a list with *. Write out its items, or use workbench.compare.")
    if isinstance(node, ast.Name | ast.Lambda) or method_called(node) == "bind":
        return value_of(node, namespace)
    # `launches[0]` gives a callable to time, whereas `x[indexes]` is itself the work to time.
    is_part = isinstance(node, ast.Attribute | ast.Subscript) and is_lookup(node)
    if is_part and callable(value := value_of(node, namespace)):
        return value
    if isinstance(node, ast.Call) and is_lookup(node.func):
        callee = value_of(node.func, namespace)
        if isinstance(callee, Configured | HostFunction):
            return evaluate(node, Scope(namespace, {}))
        if isinstance(callee, ExtensionCall):
            driver.require_for_times("Timing")
            value_of(node, namespace)  # a guarded call finds a bad kernel, which a direct one would not survive
            node = ast.Call(ast.Attribute(node.func, "direct", ast.Load()), node.args, node.keywords)
        elif isinstance(callee, Launchable):
            callee()  # which says that it needs a shape
    return as_function(node, namespace)
