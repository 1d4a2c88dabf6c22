"""Tunes programs, and times each patch without gpuscope beside the original and the fix by hand.

Usage: python benchmarks/tuned/score_tune.py --out DIR PROGRAM.py...
"""

import argparse
import concurrent.futures
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any, Optional

from timing_turns import Turns

HARNESS = Path(__file__).resolve().parents[1] / "reported"
BARE_RUNS = 3
LEAST_SHARE_OF_GAIN = 0.8
LEAST_SPEEDUP_BY_HAND = 1.05
MOST_ERROR = 0.1


class Scorer:
    def __init__(self, gpuscope: str, out: Path, pool: concurrent.futures.Executor) -> None:
        self.gpuscope, self.out, self.pool = gpuscope, out, pool
        self.turns = Turns(out / "turns")
        self.env = {**os.environ, "PYTHONPATH": f"{HARNESS}:{os.environ.get('PYTHONPATH', '')}"}

    def copy_of(self, program: Path, name: str) -> Path:
        folder = self.out / program.stem / name
        folder.mkdir(parents=True)
        shutil.copy(program, folder)
        return folder

    def step_ms(self, folder: Path, *words: str) -> Optional[float]:
        """The median of a few runs without gpuscope."""
        log = folder.with_suffix(".log")
        with log.open("w") as output:
            for _ in range(BARE_RUNS):
                command = [sys.executable, *words]
                self.turns.run(command, self.env, cwd=folder, stdout=output, stderr=output)
        times_ms = list(map(float, re.findall(r"RESULT ([\d.]+) ms", log.read_text())))
        return statistics.median(times_ms) if len(times_ms) == BARE_RUNS else None

    def score(self, program: Path) -> dict[str, Any]:
        name, tuned = program.name, self.out / program.stem / "tuned"
        original = self.pool.submit(self.step_ms, self.copy_of(program, "original"), name)
        by_hand = self.pool.submit(self.step_ms, self.copy_of(program, "by_hand"), name, "--fixed")
        folder = self.copy_of(program, "patched")
        # Time passes while a job is stopped, so neither the program nor the budget may end by it.
        words = ["tune", "--no-open", "--budget", "2h", "--out", tuned, "--", sys.executable, name]
        with tuned.with_suffix(".log").open("w") as log:
            env = {**self.env, "REPORTED_SECONDS": "7200"}
            status, seconds = self.turns.run(
                [self.gpuscope, *words], env, cwd=folder, stdout=log, stderr=log
            )
        row: dict[str, Any] = {"program": program.stem, "status": status, "seconds": seconds}
        row["left_files"] = sorted({x.name for x in folder.iterdir()} - {name})
        if status == 0:
            report = json.loads((tuned / "report.json").read_text())
            row |= {"reported": report["speedup"], "kept": report["kept"], "runs": report["runs"]}
            if report["patch"]:
                subprocess.run(["git", "apply", tuned / "tune.patch"], cwd=folder, check=True)
                row["patched_ms"] = self.step_ms(folder, name)
        row |= {"original_ms": original.result(), "by_hand_ms": by_hand.result()}
        row.setdefault("patched_ms", row["original_ms"])
        row["is_tuned"] = "Fix: none" in program.read_text()
        print(json.dumps(row), flush=True)
        return row


def summarize(rows: list[dict[str, Any]]) -> None:
    gains = honest = slower = slow = 0
    print("| Program | By hand | Reported | Patched |")
    for row in (x for x in rows if x["original_ms"] and x["by_hand_ms"]):
        real = row["original_ms"] / row["patched_ms"] if row["patched_ms"] else 0
        by_hand, reported = row["original_ms"] / row["by_hand_ms"], row.get("reported", 1)
        print(f"| {row['program']} | {by_hand:.2f}× | {reported:.2f}× | {real:.2f}× |")
        slower += real < 1
        honest += abs(real / reported - 1) <= MOST_ERROR
        if not row["is_tuned"] and by_hand >= LEAST_SPEEDUP_BY_HAND:
            slow += 1
            gains += real - 1 >= LEAST_SHARE_OF_GAIN * (by_hand - 1)
    print(f"80% of the gain by hand: {gains} of the {slow} whose fix by hand gains")
    print(f"Within 10% of the report: {honest} of {len(rows)}; slower: {slower}")
    print("Well-tuned, and patched:", sum(bool(x.get("kept")) for x in rows if x["is_tuned"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuscope", default="gpuscope")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("programs", type=Path, nargs="+")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True)
    with concurrent.futures.ThreadPoolExecutor(3 * len(arguments.programs)) as pool:
        gpuscope = os.path.abspath(shutil.which(arguments.gpuscope) or arguments.gpuscope)
        scorer = Scorer(gpuscope, arguments.out.resolve(), pool)
        rows = list(pool.map(scorer.score, arguments.programs))
    (arguments.out / "scores.json").write_text(json.dumps(rows, indent=1))
    summarize(rows)


if __name__ == "__main__":
    main()
