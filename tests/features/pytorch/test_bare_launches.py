"""A launch that is not in an operator, under `torch.compile`. The tensors are on a GPU if there is one."""

import importlib.util
import sys
from unittest.mock import Mock

import pytest

import workbench
from workbench.api import handover
from workbench.api.launches import operators

torch = pytest.importorskip("torch")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SOURCE = """__global__ void twice(const float* x, float* y) {
    y[blockIdx.x * 5 + threadIdx.x] = 2 * x[blockIdx.x * 5 + threadIdx.x];
}
int run(const float* x, float* y, int rows) { if (rows) twice<<<rows, 5>>>(x, y); return rows; }"""


@pytest.fixture(scope="module")
def module(session_cache):
    return workbench.compile(SOURCE)


def compiled(launch, fullgraph=False, **names):
    """A function with this launch between two operators, and the graphs that are made of it."""
    graphs, names = [], {"torch": torch, **names}
    exec(f"def model(x):\n  x = x + 1\n  y = torch.empty_like(x)\n  {launch}\n  return y * 3", names)
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    options = {"backend": lambda graph, _: graphs.append(graph) or graph, "dynamic": True, "fullgraph": fullgraph}
    return torch.compile(names["model"], **options), graphs


def assert_is_right(model, *batches):
    for rows in batches:
        x = torch.randn(rows, 5, device=DEVICE)
        assert model(x).equal((x + 1) * 2 * 3)


def breaks():
    """How many different ones there were. PyTorch may count one again when it starts its analysis over."""
    return len(torch._dynamo.utils.counters["graph_break"])


@pytest.mark.parametrize(
    "launch",
    [
        "twice[x.shape[0], 5](x, y)",
        "twice.direct[(x.shape[0], 1), 5](x, y=y)",
        "twice.configure(x.shape[0], block=5, shared_bytes=8)(x, y)",
    ],
)
def test_a_launch_is_one_break_for_every_size_and_an_empty_batch_is_no_error(module, launch):
    model, graphs = compiled(launch, twice=module["twice"])
    assert_is_right(model, 3, 4, 7)
    assert (breaks(), len(graphs)) == (1, 2)
    assert_is_right(model, 0)
    with pytest.raises(workbench.ArgumentError, match="at least 1"):
        module["twice"][0, 5]


@pytest.mark.parametrize("call", ["run", "run.direct"])
def test_a_host_function_is_one_break_and_gives_its_result(module, with_nvcc, call):
    model, graphs = compiled(f"assert {call}(x, y, x.shape[0]) == 3", run=module.functions["run"])
    assert_is_right(model, 3)
    assert (breaks(), len(graphs)) == (1, 2)


@pytest.mark.parametrize("launch", ["shaped(x, y)", "source.copy_(x); bound(); y = target"])
def test_what_was_shaped_or_bound_earlier_is_one_break(module, launch):
    shaped, (source, target) = module["twice"][3, 5], (torch.zeros(3, 5, device=DEVICE) for _ in range(2))
    model, graphs = compiled(launch, shaped=shaped, bound=shaped.bind(source, target), source=source, target=target)
    assert_is_right(model, 3, 3)
    assert (breaks(), len(graphs)) == (1, 2)


@pytest.mark.parametrize(
    ("launch", "most"),
    [
        ("twice[x.shape[0], 5].bind(x, y)()", 2),
        ("module['twice'][x.shape[0], 5](x, y)", 2),
        ("for _ in range(2): twice[x.shape[0], 5](x, y)", 1),
    ],
)
def test_other_spellings_are_not_traced_into(module, launch, most):
    model, _ = compiled(launch, twice=module["twice"], module=module)
    assert_is_right(model, 3)
    assert breaks() <= most
    assert_is_right(model, 0)


def test_errors_name_their_fix(module):
    with pytest.raises(workbench.ArgumentError, match="round a division up"):
        assert_is_right(compiled("twice[x.numel() / 5, 5](x, y)", twice=module["twice"])[0], 3)
    with pytest.raises(torch._dynamo.exc.Unsupported, match=r"@workbench\.torch_op"):
        assert_is_right(compiled("twice[3, 5](x, y)", fullgraph=True, twice=module["twice"])[0], 3)


def test_launches_are_hidden_when_the_compiler_is_imported_later(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", [])
    monkeypatch.delitem(sys.modules, "torch._dynamo", raising=False)
    monkeypatch.setattr(handover, "hide_launches", hide := Mock())
    operators.prepare_for_torch_compile.__wrapped__()
    assert importlib.util.find_spec("no_such_module") is None and not hide.called
    assert importlib.util.find_spec("torch._dynamo") is None and hide.called


@pytest.mark.long
def test_pytorch_is_left_for_the_user_to_import_even_after_the_build(python):
    code = f"""import sys, workbench
twice = workbench.compile({SOURCE!r})["twice"]
print("torch" in sys.modules)
import torch
explain = torch._dynamo.explain(lambda x: (twice[1, 5](x + 1, x), x * 3))
print(explain(torch.ones(5, device={DEVICE!r})).graph_break_count)"""
    assert python(code).split() == ["False", "1"]


def test_a_dry_run_of_a_profile_does_not_call_a_model(shell):
    shell.user_ns["model"] = model = torch.nn.Identity()
    model.register_forward_hook(hook := Mock())
    assert "Kernels: the hottest" in repr(shell.run_line_magic("cuda_profile", "--dry-run model(1)"))
    hook.assert_not_called()
