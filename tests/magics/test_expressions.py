"""What a line magic takes for a kernel or a file."""

import numpy as np
import pytest
from IPython.core.error import UsageError
from IPython.utils.capture import capture_output

from workbench.magics.lines import timing
from workbench.magics.lines.expressions import Scope, launch_from, with_instances

SOURCE = """namespace ns { template <class T, int N = 1> __global__ void tt(T* x) { *x = N; } }
__global__ void plain(float* x) { *x = 1; }"""


@pytest.fixture
def ask(shell, cell):
    cell("cuda --as m --arch sm_90", SOURCE)
    shell.user_ns.update(x=np.zeros(1, np.float32), n=1)

    def ask(line):
        with capture_output() as captured:
            result = shell.run_line_magic(*line.split(" ", 1))
        return repr(result) if result is not None else captured.outputs[0].data["text/plain"]

    return ask


def test_every_line_magic_takes_template_arguments(ask, shell, monkeypatch):
    assert ask("cuda_advise tt<float>").startswith("Advice for ns::tt<float, 1>")
    assert ask("cuda_advise ns::tt<float, (3 > 2)>[1, 1](x) --analysis occupancy").startswith("Advice for ns::tt<")
    assert ask("cuda_inspect tt<float>").startswith("ns::tt<float, 1>(float* x)")
    assert ask("cuda_diff tt<float> tt<float, 1> --only ptx").startswith("The same")
    assert "Kernels: ns::tt<float, 1>" in ask("cuda_profile --dry-run tt<float>[1, 1](x)")
    assert launch_from("tt<float>[1, 1](x)", Scope(shell.user_ns, {})).kernel.name == "ns::tt<float, 1>"  # sanitize
    monkeypatch.setattr("workbench.features.timing.command.compare", lambda contenders, **_: contenders)
    flags = timing.PARSER.parse_args([])
    contenders = timing.run(flags, "tt<float, 1>[1, 1](x), plain[1, 1](x)", Scope(shell.user_ns, {}))
    assert list(contenders) == ["ns::tt<float, 1>", "plain"]


def test_a_kernel_that_has_its_shape_already_is_bound_and_not_run(ask, shell):
    shell.user_ns["shaped"] = shell.user_ns["plain"].cpu[1, 1]
    assert launch_from("shaped(x)", Scope(shell.user_ns, {})).kernel.name == "plain"
    assert not shell.user_ns["x"].any()


def test_only_a_kernels_angle_brackets_are_template_arguments(ask, shell):
    python = 'm["tt<float>"][1, n < 2](x, x.tt<3, n > 0)'
    assert with_instances(python, Scope(shell.user_ns, {})) == python
    for line, message in {"plain<float>": "plain is not a template", "tt<float": "after tt is never closed"}.items():
        with pytest.raises(UsageError, match=message):
            ask(f"cuda_advise {line}")


@pytest.mark.parametrize("magic", ["cuda_inspect", "cuda_advise", "cuda_diff m"])
def test_a_file_that_is_not_there(ask, shell, magic):
    shell.user_ns["m"].save("m.cubin")
    with pytest.raises(UsageError, match=r"There is no file m\.cubn\. Did you mean m\.cubin\?"):
        ask(f"{magic} m.cubn")
    for path in ("m/plain.o", "nowhere/2.cubin", "m-n.cubin"):
        with pytest.raises(UsageError, match=f"There is no file {path}"):
            ask(f"{magic} {path}")
