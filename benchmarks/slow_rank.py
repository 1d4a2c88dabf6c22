"""Count how often a job of four CPU ranks names the one with a rival on its core, and no other."""

import argparse
import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

RANKS = 4


@contextlib.contextmanager
def rival_on(core: int) -> Iterator[None]:
    spin = ["taskset", "-c", str(core), "sh", "-c", "while :; do :; done"]
    with subprocess.Popen(spin) as rival:
        try:
            yield
        finally:
            rival.kill()


def named_ranks(gpuscope: str, only: str, cores: list[int]) -> set[int]:
    with tempfile.TemporaryDirectory() as out:
        bench = [gpuscope, "bench", "--device", "cpu", "--preset", "quick", "--only", only]
        bench += ["--skip", "together", "--no-open", "--out", out]
        command = ["mpirun.openmpi", "--oversubscribe", "--bind-to", "none"]
        for core in cores:
            command += ["-n", "1", "taskset", "-c", str(core), *bench, ":"]
        subprocess.run(command[:-1], check=True, capture_output=True)
        outliers = json.loads(Path(out, "report.json").read_text())["fleet"]["outliers"]
    return {outlier["rank"] for outlier in outliers}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuscope", default="build/bin/gpuscope")
    parser.add_argument("--only", default="bandwidth,activations")
    parser.add_argument("--runs", type=int, default=12)
    arguments = parser.parse_args()
    # The ranks take turns, so the healthy ones can share a core.
    free_core, *_, busy_core = sorted(os.sched_getaffinity(0))
    found = accused = 0
    for run in range(arguments.runs):
        slowed = run % RANKS
        cores = [busy_core if rank == slowed else free_core for rank in range(RANKS)]
        with rival_on(busy_core):
            named = named_ranks(arguments.gpuscope, arguments.only, cores)
        found += slowed in named
        accused += len(named - {slowed})
        accused += len(named_ranks(arguments.gpuscope, arguments.only, cores))
    healthy = arguments.runs * (2 * RANKS - 1)
    print(f"Named {found} of {arguments.runs} slowed ranks, and {accused} of {healthy} others.")
    return 0 if (found, accused) == (arguments.runs, 0) else 1


if __name__ == "__main__":
    raise SystemExit(main())
