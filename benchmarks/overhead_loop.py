"""The program that profile_overhead.py times, a turn at a time."""

import argparse
import os
import resource
import time
from collections.abc import Callable
from pathlib import Path

import torch
from held import Channel

Step = Callable[[], None]


def launch_bound() -> Step:
    x = torch.randn(4096, device="cuda")

    def step() -> None:
        y = x
        for _ in range(60):
            y = (y * 0.5 + x).tanh()

    return step


def gpu_bound() -> Step:
    x = torch.randn(8192, 4096, device="cuda", dtype=torch.bfloat16)
    weight = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16) / 45

    def step() -> None:
        y = x
        for _ in range(16):
            y = torch.relu(y @ weight)
        # Or the host would queue far more than a turn's worth.
        torch.cuda.synchronize()

    return step


def take_turn(step: Step, seconds: float, core: int, settle: bool) -> dict[str, float]:
    os.sched_setaffinity(0, {core})  # This thread alone: a profiler's own threads stay free.
    if settle:
        step()
        torch.cuda.synchronize()
    steps, start_s = 0, time.perf_counter()
    while time.perf_counter() - start_s < seconds:
        step()
        steps += 1
    torch.cuda.synchronize()
    return {
        "seconds": time.perf_counter() - start_s,
        "steps": steps,
        "resident": int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize(),
        "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
    }


def warmed_up(loop: str) -> Step:
    step = {"launch-bound": launch_bound, "gpu-bound": gpu_bound}[loop]()
    for _ in range(5):
        step()
    torch.cuda.synchronize()
    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("loop")
    parser.add_argument("--late", action="store_true", help="leave CUDA alone until told to begin")
    parser.add_argument("--trace", help="run under torch.profiler, and write this file")
    options = parser.parse_args()
    early = None if options.late else warmed_up(options.loop)
    # Its cheapest mode: by default it records the host's operators too.
    activities = [torch.profiler.ProfilerActivity.CUDA]
    profiler = torch.profiler.profile(activities=activities) if options.trace else None
    if profiler:
        profiler.start()
    cores = os.sched_getaffinity(0)
    channel = Channel.connect(options.address)
    begin = channel.receive()
    step = early or warmed_up(options.loop)
    channel.send(begin)
    while turn := channel.receive():
        channel.send(take_turn(step, **turn))
    channel.send(None)
    os.sched_setaffinity(0, cores)
    if profiler:
        profiler.stop()
        profiler.export_chrome_trace(options.trace)


if __name__ == "__main__":
    main()
