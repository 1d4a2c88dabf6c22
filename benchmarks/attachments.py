"""Attaches to running loops again and again, and checks that they come to no harm.

Usage: python benchmarks/attachments.py [--gpuscope PATH] [--loader N] [--graphs N] [--jax N]

A loop's losses must be those of an untouched twin, and its speed afterwards within 2%. The loops
are attached to side by side, and each is timed while all others are stopped. A shared host drifts
by more than 2% in minutes, so each of a loop's turns is held against its twin's next one.
"""

import argparse
import concurrent.futures
import contextlib
import itertools
import json
import os
import random
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

COUNTS = {"loader": 200, "graphs": 50, "jax": 50}
ROUNDS, TIMED_S = 15, 0.12
MOST_SLOWDOWN = 1.02


def torch_steps(kind: str) -> Iterator[float]:
    import torch

    torch.manual_seed(0)
    layers = [x for _ in range(8) for x in (torch.nn.Linear(512, 512), torch.nn.Tanh())]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    forward = torch.compile(model, mode="reduce-overhead") if kind == "graphs" else model
    # Short epochs, so that workers are forked during the attachments too.
    workers = 2 if kind == "loader" else 0
    loader = torch.utils.data.DataLoader(torch.randn(300, 64, 512), None, num_workers=workers)
    for batch in itertools.chain.from_iterable(itertools.repeat(loader)):
        optimizer.zero_grad()
        x = batch.cuda()
        loss = (forward(x) - x).square().mean()
        loss.backward()
        optimizer.step()
        yield loss.item()


def jax_steps() -> Iterator[float]:
    import jax

    x, weights = jax.random.normal(jax.random.key(0), (2, 2048, 2048))
    gradient = jax.jit(jax.value_and_grad(lambda w: (jax.numpy.tanh(x @ w / 45) ** 2).mean()))
    while True:
        loss, slope = gradient(weights)
        weights = weights - slope
        yield float(loss)


def serve(kind: str) -> None:
    """Each line of input is answered with the median step since the last. Then come the losses."""
    losses, times_s, last_s = [], [], time.perf_counter()
    for loss in jax_steps() if kind == "jax" else torch_steps(kind):
        losses.append(loss)
        times_s.append(-last_s + (last_s := time.perf_counter()))
        if len(times_s) >= 10 and select.select([sys.stdin], [], [], 0)[0]:
            if not sys.stdin.readline():
                break
            print(json.dumps([statistics.median(times_s), len(losses)]), flush=True)
            times_s.clear()
    print(json.dumps(losses))


class Loop:
    def __init__(self, kind: str, stack: contextlib.ExitStack) -> None:
        self.kind = kind
        words = [sys.executable, __file__, "--serve", kind]
        self.process: Any = stack.enter_context(
            subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(self.process.kill)

    def ask(self) -> tuple[float, int]:
        print(file=self.process.stdin, flush=True)
        if not select.select([self.process.stdout], [], [], 180)[0]:
            sys.exit(f"The {self.kind} loop hangs")
        answer = self.process.stdout.readline() or sys.exit(f"The {self.kind} loop crashed")
        step_s, steps = json.loads(answer)
        return step_s, steps

    def step_s(self) -> float:
        """Of a loop that is stopped before and after."""
        self.process.send_signal(signal.SIGCONT)
        self.ask()
        time.sleep(TIMED_S)
        step_s = self.ask()[0]
        self.process.send_signal(signal.SIGSTOP)
        return step_s

    def losses(self) -> list[float]:
        return list(json.loads(self.process.communicate()[0]))


def time_each_alone(loops: list[Loop]) -> dict[Loop, tuple[float, ...]]:
    for loop in loops:
        loop.ask()
    for loop in loops:
        loop.process.send_signal(signal.SIGSTOP)
    rounds = [[loop.step_s() for loop in loops] for _ in range(ROUNDS)]
    for loop in loops:
        loop.process.send_signal(signal.SIGCONT)
    return dict(zip(loops, zip(*rounds)))


def over_twin(times_s: dict[Loop, tuple[float, ...]], loop: Loop, twin: Loop) -> float:
    return statistics.median(x / y for x, y in zip(times_s[loop], times_s[twin]))


def attach(gpuscope: str, loop: Loop, twin: Loop, count: int) -> tuple[int, int]:
    """How many recordings had kernels, and how many steps the loop had made by their end."""
    recorded = 0
    for _ in range(count):
        with tempfile.TemporaryDirectory() as out:
            # The windows end at different points of the recorder's work.
            flags = ["--duration", f"{random.randrange(400, 900)}ms", "--out", out]
            words = [gpuscope, "profile", "--json", "--no-open", "--pid", str(loop.process.pid)]
            done = subprocess.run([*words, *flags], capture_output=True, text=True, check=False)
        has_kernels = done.returncode == 0 and bool(json.loads(done.stdout)["kernels"])
        recorded += has_kernels
        print(loop.kind, "." if has_kernels else done.stderr, file=sys.stderr, flush=True)
        steps = loop.ask()[1]
    loop.process.send_signal(signal.SIGSTOP)
    while twin.ask()[1] < steps:
        time.sleep(0.1)
    twin.process.send_signal(signal.SIGSTOP)
    return recorded, steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuscope", default="gpuscope")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    for kind, count in COUNTS.items():
        parser.add_argument(f"--{kind}", type=int, default=count, help="attachments to that loop")
    options = parser.parse_args()
    if options.serve:
        serve(options.serve)
        return
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    counts = {kind: count for kind in COUNTS if (count := getattr(options, kind))}
    with contextlib.ExitStack() as stack:
        pairs = {kind: (Loop(kind, stack), Loop(kind, stack)) for kind in counts}
        loops = [loop for pair in pairs.values() for loop in pair]
        before_s = time_each_alone(loops)
        with concurrent.futures.ThreadPoolExecutor(len(counts)) as pool:
            ends = list(pool.map(lambda x: attach(options.gpuscope, *pairs[x], counts[x]), counts))
        for loop in loops:
            loop.process.send_signal(signal.SIGCONT)
        after_s = time_each_alone(loops)
        print("| Loop | Recorded | Steps | Same losses | After, over before | Less the drift |")
        is_met = True
        for (kind, pair), (recorded, steps) in zip(pairs.items(), ends):
            is_same = pair[0].losses()[:steps] == pair[1].losses()[:steps]
            own = statistics.median(after_s[pair[0]]) / statistics.median(before_s[pair[0]])
            net = over_twin(after_s, *pair) / over_twin(before_s, *pair)
            cells = f"{recorded} of {counts[kind]} | {steps} | {is_same} | {own:.3f} | {net:.3f}"
            print(f"| {kind} | {cells} |")
            is_met &= is_same and net <= MOST_SLOWDOWN and recorded == counts[kind]
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
