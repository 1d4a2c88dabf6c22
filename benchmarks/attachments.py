"""Attaches to a running loop again and again, and checks that it comes to no harm.

Usage: python benchmarks/attachments.py [--gpuscope PATH] {loader,graphs,jax} COUNT

The loop's losses must be those of an untouched run, and its speed afterwards within 2%.
"""

import argparse
import itertools
import json
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

TIMED_S = 3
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
    def __init__(self, kind: str) -> None:
        words = [sys.executable, __file__, "--serve", kind, "0"]
        self.process: Any = subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self) -> tuple[float, int]:
        print(file=self.process.stdin, flush=True)
        if not select.select([self.process.stdout], [], [], 120)[0]:
            self.process.kill()
            sys.exit("The loop hangs")
        step_s, steps = json.loads(self.process.stdout.readline() or sys.exit("The loop crashed"))
        return step_s, steps

    def step_s(self) -> float:
        self.ask()
        time.sleep(TIMED_S)
        return self.ask()[0]

    def losses(self) -> list[float]:
        return list(json.loads(self.process.communicate()[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuscope", default="gpuscope")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("kind", choices=["loader", "graphs", "jax"])
    parser.add_argument("count", type=int)
    arguments = parser.parse_args()
    if arguments.serve:
        serve(arguments.kind)
        return
    loop, recorded = Loop(arguments.kind), 0
    before_s = loop.step_s()
    # It runs beside the attachments alone, and so disturbs neither timing.
    untouched = Loop(arguments.kind)
    for _ in range(arguments.count):
        with tempfile.TemporaryDirectory() as out:
            flags = ["--pid", str(loop.process.pid), "--duration", "700ms", "--out", out]
            words = [arguments.gpuscope, "profile", "--json", "--no-open", *flags]
            report = subprocess.run(words, capture_output=True, check=True).stdout
        recorded += bool(json.loads(report)["kernels"])
    steps = loop.ask()[1]
    while untouched.ask()[1] < steps:
        time.sleep(0.1)
    expected = untouched.losses()[:steps]
    slowdown, is_same = loop.step_s() / before_s, loop.losses()[:steps] == expected
    print(f"{recorded} of {arguments.count} attachments recorded kernels")
    print(f"The losses of {steps} steps are {'the same' if is_same else 'NOT the same'}")
    print(f"A step then takes {slowdown:.3f} times as long as before")
    sys.exit(not is_same or slowdown > MOST_SLOWDOWN or recorded < arguments.count)


if __name__ == "__main__":
    main()
