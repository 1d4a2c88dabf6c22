"""Set gpuscope.timeit beside Triton's, PyTorch's and NVIDIA's timers, and check its targets.

Run it with PYTHONPATH=build/python. nvbench takes part where `cuda-bench` is installed.
"""

import functools
import importlib.util
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gpuscope
import torch
import torch.utils.benchmark
import torchvision
import triton.testing

Call = Callable[[], object]

LENGTHS_US = (5, 20, 100, 1000, 10_000, 50_000)
LOOP = 500
ROUNDS = 15


def spinner(length_us: float) -> Call:
    """One kernel that counts the card's cycles, so that neither cache nor load changes its time."""
    cycles_per_us = torch.cuda.get_device_properties(0).clock_rate / 1e3
    return functools.partial(torch.cuda._sleep, int((length_us - 1) * cycles_per_us))


def traced_us(call: Call, calls: int) -> float:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(calls):
            call()
            torch.cuda.synchronize()
    kernels = [event for event in profiler.events() if event.device_type.name == "CUDA"]
    assert len(kernels) == calls, "the call must be one kernel"
    return float(statistics.median(event.device_time for event in kernels))


def ours_us(call: Call) -> float:
    device_ms = gpuscope.timeit(call, quiet=True).device_ms
    assert device_ms is not None, "CUPTI must be there"
    return 1e3 * device_ms


def pytorch_us(call: Call) -> float:
    timer = torch.utils.benchmark.Timer("call()", globals={"call": call})
    return float(1e6 * timer.blocked_autorange().median)


def triton_us(timer: Any, call: Call) -> float:
    return float(1e3 * timer(call, return_mode="median"))


def nvbench_us(calls: dict[str, Call]) -> dict[str, dict[str, float]]:
    """Both of its figures: of single launches after a flush, and of launches back to back."""
    bench = importlib.import_module("cuda.bench")

    def register(name: str, call: Call) -> None:
        def run(state: Any) -> None:
            with torch.cuda.stream(torch.cuda.ExternalStream(state.get_stream().addressof())):
                state.exec(lambda _: call())

        bench.register(run).set_name(name)

    for name, call in calls.items():
        register(name, call)
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        bench.run_all_benchmarks(["nvbench", "--quiet", "--json", file.name])
        benchmarks = json.loads(Path(file.name).read_text())["benchmarks"]
    tags = {"nv/cold/time/gpu/mean": "nvbench, cold", "nv/batch/time/gpu/mean": "nvbench, batch"}
    found: dict[str, dict[str, float]] = {timer: {} for timer in tags.values()}
    for benchmark in benchmarks:
        for summary in benchmark["states"][0]["summaries"]:
            if summary["tag"] in tags:
                value_s = next(x["value"] for x in summary["data"] if x["name"] == "value")
                found[tags[summary["tag"]]][benchmark["name"]] = 1e6 * float(value_s)
    return found


def answer_is_quick() -> list[bool]:
    """The first measurement of a process also loads CUPTI and starts NVML."""
    call = spinner(1000)
    call()
    met = []
    for which in ("first", "second"):
        start = time.perf_counter()
        gpuscope.timeit(call, quiet=True)
        took_s = time.perf_counter() - start
        print(f"The {which} answer for a call of 1 ms took {took_s:.2f} s (target: 0.5).")
        met.append(took_s <= 0.5)
    return met


def model_agrees_with_a_loop() -> list[bool]:
    model = torchvision.models.resnet18().cuda().eval()
    image = torch.randn(1, 3, 224, 224, device="cuda")

    def loop_ms() -> float:
        start = time.perf_counter()
        for _ in range(LOOP):
            model(image)
            torch.cuda.synchronize()
        return 1e3 * (time.perf_counter() - start) / LOOP

    # A shared host changes its pace from second to second, so each stands between two loops.
    with torch.inference_mode():
        gpuscope.timeit(model, image)
        loops_ms, ratios = [loop_ms()], []
        for _ in range(ROUNDS):
            median_ms = gpuscope.timeit(model, image, quiet=True).median_ms
            loops_ms.append(loop_ms())
            ratios.append(median_ms / statistics.mean(loops_ms[-2:]))
    ratio = statistics.median(ratios)
    print(
        f"ResNet-18 at batch 1 takes {ratio:.3f} of a loop's time (target: 0.95 to 1.05), from "
        f"{min(ratios):.3f} to {max(ratios):.3f}. The loops took {min(loops_ms):.2f} to "
        f"{max(loops_ms):.2f} ms a call."
    )
    return [abs(ratio - 1) <= 0.05]


def kernels_agree_with_a_trace() -> list[bool]:
    calls = {f"{length_us} µs": spinner(length_us) for length_us in LENGTHS_US}
    timers: dict[str, Callable[[Call], float]] = {
        "gpuscope": ours_us,
        "do_bench": functools.partial(triton_us, triton.testing.do_bench),
        "do_bench_cudagraph": functools.partial(triton_us, triton.testing.do_bench_cudagraph),
        "torch.utils.benchmark": pytorch_us,
    }
    times = {
        timer: {name: us(call) for name, call in calls.items()} for timer, us in timers.items()
    }
    if importlib.util.find_spec("cuda.bench"):
        times |= nvbench_us(calls)
    # Last, because PyTorch's profiler leaves launches slower for the others.
    truth = {name: traced_us(call, 21) for name, call in calls.items()}
    print("\n| Error in µs | " + " | ".join(calls) + " |\n|---|" + "--:|" * len(calls))
    print("| The trace's own time | " + " | ".join(f"{us:.2f}" for us in truth.values()) + " |")
    errors = {timer: [row[name] - truth[name] for name in calls] for timer, row in times.items()}
    for timer, row in errors.items():
        print(f"| {timer} | " + " | ".join(f"{error:+.2f}" for error in row) + " |")
    met = []
    for true_us, ours, *peers in zip(truth.values(), *errors.values()):
        met += [abs(ours) <= max(1.5, 0.01 * true_us), abs(ours) <= min(map(abs, peers))]
    return met


def main() -> int:
    print(torch.cuda.get_device_name())
    met = [*answer_is_quick(), *model_agrees_with_a_loop(), *kernels_agree_with_a_trace()]
    print(f"\n{sum(met)} of {len(met)} targets are met.")
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
