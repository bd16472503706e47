"""Our structs and constants are those of CUPTI's headers, and its lists of metrics have those that we ask for."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import pytest

from workbench.features.profiling.collectors.cupti_results import OF_THE_LAUNCH
from workbench.features.profiling.plan import plan_for
from workbench.formats.arch import Arch
from workbench.runtime.cupti import activity, callbacks, instruction_counts, library, pc_sampling
from workbench.runtime.cupti.counters import Chip, Model
from workbench.runtime.cupti.profiler import Profiler

pytestmark = pytest.mark.skipif(not library.locate(13), reason="needs CUPTI")
# For each of our structs, the header's name for it and for its fields.
KERNEL = (
    "registers:registersPerThread start end stream:streamId grid:gridX block:blockX name graph_node:graphNodeId "
    "static_shared_bytes:staticSharedMemory dynamic_shared_bytes:dynamicSharedMemory"
)
STRUCTS = [
    (activity.Record, "CUpti_ActivityKernel#", KERNEL),
    (activity.Record, "CUpti_ActivityMemcpy#", "start end direction:copyKind"),
    (activity.Record, "CUpti_ActivityMemset#", "start end"),
    (callbacks._Call, "CUpti_CallbackData", "is_exit:callbackSite symbol:symbolName"),
    (callbacks._Resource, "CUpti_ResourceData", "module:resourceDescriptor"),
    (callbacks._Module, "CUpti_ModuleResourceData", "id:moduleId size:cubinSize cubin:pCubin"),
    (pc_sampling._Attribute, "CUpti_PCSamplingConfigurationInfo", "data:attributeData"),
    (pc_sampling._Instruction, "CUpti_PCSamplingPCData", "offset:pcOffset function:functionName reasons:stallReason"),
    (pc_sampling._Samples, "CUpti_PCSamplingData", "count:totalNumPcs remaining:remainingNumPcs instructions:pPcData"),
    (
        instruction_counts._Record,
        "CUpti_SassMetrics_Data",
        "function:functionName offset:pcOffset values:pInstanceValues",
    ),
]
LAUNCHES = ("cuLaunchKernel", "cuLaunchCooperativeKernel", "cuLaunchKernelEx")


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_structs_are_laid_out_as_the_headers_say(toolchain):
    near = Path(library.locate(13)).parent.parent / "include" / "cupti_activity.h"
    header = near if near.exists() else toolchain.header("cupti_activity.h")
    text = header.read_text(errors="replace")
    checks = [f"CUPTI_ACTIVITY_KIND_{kind} == {getattr(activity, kind)}" for kind in ("KERNEL", "MEMCPY", "MEMSET")]
    checks.append(f"CUPTI_ACTIVITY_MEMCPY_KIND_DTOD == {activity.DEVICE_TO_DEVICE}")
    names = [name + suffix for name in LAUNCHES for suffix in ("", "_ptsz")]
    checks += [f"CUPTI_DRIVER_TRACE_CBID_{each} == {n}" for each, n in zip(names, callbacks._LAUNCHES, strict=True)]
    for ours, theirs, fields in STRUCTS:
        [name] = {each for n in range(30) if f"}} {(each := theirs.replace('#', str(n)))};" in text} or {theirs}
        for field in fields.split():
            checks.append(f"offsetof({name}, {field.split(':')[-1]}) == {getattr(ours, field.split(':')[0]).offset}")
        if ours in (pc_sampling._Attribute, pc_sampling._Instruction, instruction_counts._Record):  # these form arrays
            checks.append(f"sizeof({name}) == {ctypes.sizeof(ours)}")
    source = "".join(
        f"#include <{each}>\n" for each in ("cstddef", "cupti.h", "cupti_pcsampling.h", "cupti_sass_metrics.h")
    )
    source += "".join(f"static_assert({each});\n" for each in checks)
    command = [
        "g++",
        "-fsyntax-only",
        "-xc++",
        *(f"-I{each}" for each in (header.parent, *toolchain.include_dirs)),
        "-",
    ]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


def chip(name):
    return Chip(library.Cupti(library.locate(13)), Model(name))


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "arch"), [("TU104", 75), ("GA100", 80), ("AD102", 89), ("GH100", 90), ("GB202", 120)])
def test_each_kind_of_gpu_has_the_counters_of_every_analysis(name, arch):
    own = chip(name)
    wanted = [each for each in plan_for(None, arch=Arch(arch)).counters.kernel if each not in OF_THE_LAUNCH]
    assert [each for each in wanted if not own.has(each)] == []
    assert len(own.configuration(wanted)) > len(own.configuration(wanted[:1]))


@pytest.mark.gpu
def test_a_misspelt_metric_gets_a_suggestion():
    vars(profiler := Profiler(None))["_chip"] = chip("GH100")
    assert profiler.unknown(["dram__byte_read.sum", "dram__bytes_read", "dram__bytes_read.sun", "dram__bytes.sum"]) == {
        "dram__byte_read.sum": " Did you mean dram__bytes_read.sum?",
        "dram__bytes_read": " It needs a suffix, as in dram__bytes_read.sum.",
        "dram__bytes_read.sun": " Did you mean dram__bytes_read.sum?",
    }
