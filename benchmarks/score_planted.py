"""Hold `gpuscope analyze` to the truth of the planted programs' captures: score_planted.py DIR

The truth is the planted cause, and the step's time before and after the fix with no profiler.
Exits with 1 if a target is missed.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple, Optional

from causes import STALLS


class Result(NamedTuple):
    capture: str
    planted: Optional[str]
    found: list[str]
    saved: Optional[float]
    predicted: Optional[float]

    def names_the_cause(self) -> bool:
        if self.planted is None:
            return not STALLS.intersection(self.found)
        return self.found[:1] == [self.planted]

    def predicts_the_gain(self) -> bool:
        if self.saved is None:
            return True
        return self.predicted is not None and abs(self.predicted - self.saved) <= 0.10


def judge(gpuscope: str, capture: Path) -> Result:
    truth = json.loads(capture.with_name(capture.name.split(".")[0] + ".truth").read_text())
    with tempfile.TemporaryDirectory() as out:
        command = [gpuscope, "analyze", str(capture), "--json", "--no-open", "--out", out]
        findings = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[
            "findings"
        ]
    speedup = next((x["speedup"] for x in findings if x["cause"] == truth["cause"]), None)
    has_fix = truth["cause"] and "fixed_ms" in truth
    saved = 1 - truth["fixed_ms"] / truth["slow_ms"] if has_fix else None
    predicted = 1 - 1 / speedup if speedup else None
    return Result(capture.name, truth["cause"], [x["cause"] for x in findings], saved, predicted)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gpuscope", default="build/bin/gpuscope")
    parser.add_argument("--match", nargs="+", default=["*.slow*"], help="which captures")
    arguments = parser.parse_args()
    captures = sorted(x for pattern in arguments.match for x in arguments.folder.glob(pattern))
    results = [judge(arguments.gpuscope, capture) for capture in captures]

    def percent(share: Optional[float]) -> str:
        return "" if share is None else f"{share:.0%}"

    print("| Capture | Planted | Found | Saved | Predicted | Wrong |\n|---|---|---|--:|--:|---|")
    for one in results:
        wrong = ["cause"] * (not one.names_the_cause()) + ["gain"] * (not one.predicts_the_gain())
        cells = [one.capture, one.planted or "", ", ".join(one.found)]
        print(
            "|",
            " | ".join([*cells, percent(one.saved), percent(one.predicted), ", ".join(wrong)]),
            "|",
        )
    targets = (
        ("Top cause right", 0.9, [x.names_the_cause() for x in results if x.planted]),
        ("Healthy, and given no stall", 1, [x.names_the_cause() for x in results if not x.planted]),
        (
            "Gain within 10 points",
            1,
            [x.predicts_the_gain() for x in results if x.saved is not None],
        ),
    )
    for words, _, marks in targets:
        print(f"{words}: {sum(marks)} of {len(marks)}")
    return (
        0 if results and all(sum(marks) >= least * len(marks) for _, least, marks in targets) else 1
    )


if __name__ == "__main__":
    raise SystemExit(main())
