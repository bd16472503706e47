"""100 mixed faults and interrupts, between good launches on arrays that are allocated and freed."""

import contextlib
import gc
import io
import os
import random
import signal
import threading
import time

from tests.benchmarks.harness import Row, gpu_memory_in_use, process_tree

SOURCE = """
__global__ void add(const int* x, int* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += x[i];
}
__global__ void wild(int* y) { y[1LL << 40] = 1; }
__global__ void overrun(int* y) { y[threadIdx.x] = 1; }
__global__ void fail(int* y) { assert(y == nullptr); }
__global__ void trap(int* y) { __trap(); }
__global__ void spin(int* y) { for (long long start = clock64(); clock64() - start < 10000000000LL;) {} }
"""
EVENTS = {"wild": 8, "trap": 4, "overrun": 8, "fail": 25, "interrupt": 25, "timeout": 15, "kill": 15}


def provoke(module, event, array, worker_pid):
    """Whether it ended in the error that it should."""
    import numpy as np

    import workbench

    if event in ("interrupt", "kill"):
        victim = (os.getpid(), signal.SIGINT) if event == "interrupt" else (worker_pid, signal.SIGKILL)
        threading.Timer(0.05, os.kill, victim).start()
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            if event in module:
                module[event][1, 32](np.zeros(8, "int32") if event == "overrun" else array)
            else:
                module["spin"].configure(1, 1, timeout=0.05 if event == "timeout" else None)(array)
    except KeyboardInterrupt:
        return event == "interrupt"
    except workbench.KernelFault as fault:
        return event != "interrupt" and (fault.line is not None) == (event in module)
    return False


def good_launch(module, size):
    import cupy
    import numpy as np

    x, y, host = cupy.arange(size, dtype="int32"), cupy.ones(size, "int32"), np.ones(size, "int32")
    for output in (y, host):
        module["add"][(size + 255) // 256, 256](x, output, size)
    return (y.get() == np.arange(size) + 1).all() and (host == y.get()).all()


def run():
    import cupy

    import workbench
    from workbench.runtime.executors import guarded
    from workbench.runtime.gpu import devices

    signal.signal(signal.SIGINT, signal.default_int_handler)
    cupy.cuda.set_allocator(None)  # so that each array really is freed, and its address reused
    module, chance = workbench.compile(SOURCE), random.Random(0)

    def settled():
        executor = guarded.executor(devices.device())
        executor.worker.stop()  # compare two new workers, since one keeps a small allocation for its copies
        assert good_launch(module, 1000)
        gc.collect()  # a traceback holds its frames' arrays
        time.sleep(1)
        return gpu_memory_in_use(), len(process_tree(os.getpid())), len(os.listdir("/dev/shm"))

    def is_reported(event):
        return provoke(module, event, cupy.zeros(8, "int32"), guarded.executor(devices.device()).worker.process.pid)

    # What the driver and CuPy set up on first use is no leak.
    assert good_launch(module, 3_000_000) and is_reported("wild")
    before = settled()
    events = [event for event, times in EVENTS.items() for _ in range(times)]
    chance.shuffle(events)
    reported = right = 0
    for event in events:
        reported += is_reported(event)
        right += bool(good_launch(module, chance.randrange(1, 3_000_000)))
    memory, processes, files = (end - start for start, end in zip(before, settled(), strict=True))
    total = len(events)
    return [
        Row("soak: faults and interrupts reported", f"{reported} of {total}", target="all", met=reported == total),
        Row("soak: right results after them", f"{right} of {total}", target="all", met=right == total),
        Row(
            "soak: stray processes, shared-memory files",
            f"{processes}, {files}",
            target="none",
            met=not processes and not files,
        ),
        Row("soak: change in GPU memory", f"{memory / 2**20:+.0f} MiB", target="none", met=memory <= 0),
    ]
