"""Attaches to each slow example while it runs, and holds the diagnosis to its cause and line.

Usage: python benchmarks/score_attached.py [--gpuscope PATH] --out DIR

The programs start side by side, and each is recorded while the others are stopped.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from score_examples import (
    CATALOGUE,
    Example,
    Result,
    binary_of,
    guilty_line,
    plan_builds,
    source_of,
)

WARM_UP_S = 4
MOST_DELAY_S = 5


def has_started_cuda(job: "subprocess.Popen[bytes]") -> bool:
    if job.poll() is not None:
        sys.exit(f"{job.args!r} has ended")
    with contextlib.suppress(OSError):
        names = Path(f"/proc/{job.pid}/task").glob("*/comm")
        return any(x.read_text().startswith("cuda") for x in names)
    return False


def is_right(example: Example, process: int, options: argparse.Namespace) -> bool:
    window_s, start_s = max(2, example.seconds), time.monotonic()
    words = [options.gpuscope, "profile", "--json", "--no-open", "--pid", str(process)]
    words += ["--duration", f"{window_s}s", "--out", options.out / example.name]
    report = json.loads(subprocess.check_output(words))
    # The time to attach is counted too.
    delay_s = time.monotonic() - start_s - window_s
    source = source_of(example.program)
    result = Result(example.name, example.cause, f"{source.name}:{guilty_line(source)}")
    result.read(report)
    right = all(result.marks(has_fix=False).values()) and delay_s <= MOST_DELAY_S
    cells = [example.name, ", ".join(result.found or []), result.blamed, f"{delay_s:.1f} s", right]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuscope", default="gpuscope")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # A program that never starts CUDA is refused.
    examples = [x for x in CATALOGUE if x.cause not in (None, "gpu-unused")]
    for build in plan_builds([x._replace(fixed=None) for x in examples], options.out):
        subprocess.run(build.command, check=True)
    with contextlib.ExitStack() as stack:
        jobs = []
        for source in (source_of(x.program) for x in examples):
            is_native = source.suffix == ".cu"
            words = [binary_of(source, options.out)] if is_native else [sys.executable, source]
            jobs.append(stack.enter_context(subprocess.Popen([*words, "--seconds", "3600"])))
            stack.callback(jobs[-1].kill)
        while not all(map(has_started_cuda, jobs)):
            time.sleep(0.5)
        time.sleep(WARM_UP_S)
        for job in jobs:
            job.send_signal(signal.SIGSTOP)
        print("| Example | Found | Line | Beyond the window | Right |", flush=True)
        rights = []
        for example, job in zip(examples, jobs):
            job.send_signal(signal.SIGCONT)
            time.sleep(0.5)
            rights.append(is_right(example, job.pid, options) and job.poll() is None)
            job.kill()
    print(f"Right cause and line within {MOST_DELAY_S} s: {sum(rights)} of {len(rights)}")
    sys.exit(not all(rights))


if __name__ == "__main__":
    main()
