"""Measures what attachments leave behind, on the loops that would show it most.

Usage: python benchmarks/attachment_residue.py [--gpuscope PATH]

Eight processes make 50 tiny launches at a time, and take turns of a few milliseconds on one core.
Every second one is attached to, and is held against the mean of the others in the same round.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

PROCESSES, ATTACHMENTS, ROUNDS = 8, 3, 40
MOST_SLOWDOWN = 1.02


def serve(kind: str) -> None:
    """Answers each line with its median step. "run" first keeps it busy for an attachment."""
    import torch

    x = torch.ones(8, device="cuda").neg_()
    launch = x.neg_
    if kind == "graph":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            x.neg_().neg_()
        launch = graph.replay

    def step_s() -> float:
        start_s = time.perf_counter()
        for _ in range(50):
            launch()
        x[0].item()
        return time.perf_counter() - start_s

    cores = os.sched_getaffinity(0)
    step_s()
    for line in sys.stdin:
        if line == "run\n":
            os.sched_setaffinity(0, cores)
            end_s = time.monotonic() + 2.5
            while time.monotonic() < end_s:
                step_s()
        os.sched_setaffinity(0, [max(cores)])
        print(statistics.median(step_s() for _ in range(20)), flush=True)


def ask(loop: Any) -> float:
    print(file=loop.stdin)
    return float(loop.stdout.readline())


def over_untouched(loops: list[Any]) -> float:
    rounds = [[ask(loop) for loop in loops] for _ in range(ROUNDS)]
    return statistics.mean(
        statistics.median(x[at] / statistics.mean(x[1::2]) for x in rounds)
        for at in range(0, len(loops), 2)
    )


def attach(gpuscope: str, loops: list[Any]) -> None:
    for loop in loops:
        print("run", file=loop.stdin)
    words = [gpuscope, "profile", "--json", "--no-open", "--duration", "700ms"]
    with tempfile.TemporaryDirectory() as out:
        runs = [
            subprocess.Popen(
                [*words, "--pid", str(x.pid), "--out", f"{out}/{x.pid}"],
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            for x in loops[::2]
        ]
        reports = [run.communicate()[0] for run in runs]
    if not all(b"neg" in report for report in reports):
        sys.exit("An attachment recorded no kernel")
    for loop in loops:
        loop.stdout.readline()


def slowdown(gpuscope: str, kind: str) -> float:
    words, pipe = [sys.executable, __file__, "--serve", kind], subprocess.PIPE
    with contextlib.ExitStack() as stack:
        loops = [
            stack.enter_context(subprocess.Popen(words, 1, stdin=pipe, stdout=pipe, text=True))
            for _ in range(PROCESSES)
        ]
        before = over_untouched(loops)
        for _ in range(ATTACHMENTS):
            attach(gpuscope, loops)
        return over_untouched(loops) / before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuscope", default="gpuscope")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options.serve)
        return
    ratios = {kind: slowdown(options.gpuscope, kind) for kind in ("kernel", "graph")}
    for kind, ratio in ratios.items():
        print(f"A {kind}'s launch afterwards, over one before: {ratio:.3f}")
    sys.exit(max(ratios.values()) > MOST_SLOWDOWN)


if __name__ == "__main__":
    main()
