"""Hold `gpuscope report` to its targets on 4,096 simulated GPUs, of which 40 are 8% slow.

Each is a whole report of a `standard` run, whose figures vary by 0.8% apart from one another. Half
of the slow cards are slow in all sections, and the others in one.
"""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from simulated_fleet import save, vary

CARDS = 4096
SECTIONS = ("bandwidth", "pcie", "gemm", "train", "transformer")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuscope", default="build/bin/gpuscope")
    parser.add_argument("--keep", type=Path, help="a folder for the reports and the page")
    arguments = parser.parse_args()
    real = (Path(__file__).parent.parent / "tests/data/h100.json").read_text()
    planted = {
        card: {"all" if turn % 2 else SECTIONS[turn // 2 % len(SECTIONS)]: 0.92}
        for turn, card in enumerate(random.Random(0).sample(range(CARDS), 40))
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder, size = arguments.keep or Path(scratch), 0
        for card in range(CARDS):
            report = json.loads(real)
            vary(report, card, 0.008, planted.get(card, {}))
            size += save(folder, report).stat().st_size
        runs_s = []
        for _ in range(5):
            start_s = time.perf_counter()
            command = [arguments.gpuscope, "report", str(folder), "--no-open"]
            subprocess.run(command, check=True, capture_output=True)
            runs_s.append(time.perf_counter() - start_s)
        outliers = json.loads((folder / "report.json").read_text())["fleet"]["outliers"]
        page_bytes = (folder / "report.html").stat().st_size
    named = {int(outlier["uuid"].removeprefix("GPU-"), 16) for outlier in outliers}
    print(
        f"Found {len(named & set(planted))} of {len(planted)}; accused {len(named - set(planted))}."
    )
    print(
        f"{size / 1e6:.0f} MB of reports took {statistics.median(runs_s):.2f} s, and "
        f"{max(runs_s):.2f} s at most (target: 5). The page has {page_bytes / 1e3:.0f} kB."
    )
    return 0 if named == set(planted) and max(runs_s) < 5 else 1


if __name__ == "__main__":
    raise SystemExit(main())
