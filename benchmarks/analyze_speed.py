"""Time `gpuscope analyze` beside HolisticTraceAnalysis, and as a trace grows.

A PyTorch trace is laid end to end up to each size. Run this with GNU time, and a Python that has
HolisticTraceAnalysis. Exits with 1 if a target is missed.
"""

import argparse
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

# Its imports are not timed, though gpuscope's start and its pages are.
PEER = """
import sys, time
from hta.trace_analysis import TraceAnalysis
start = time.perf_counter()
TraceAnalysis(trace_dir=sys.argv[1]).get_temporal_breakdown(visualize=False)
print(time.perf_counter() - start)
"""


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    output: str


def run(command: list[str]) -> Run:
    """Through `time`, since a child of this process would start with its peak."""
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        timed = ["time", "--format=%M", f"--output={peak.name}", *command]
        output = subprocess.run(timed, capture_output=True, text=True, check=True).stdout
        return Run(time.perf_counter() - start, int(peak.read()) * 1024 / 1e6, output)


def moved(event: dict[str, Any], copy: int, period_us: int) -> dict[str, Any]:
    """The event as it would be in a later repeat of the run."""
    arguments = dict(event.get("args", {}))
    event = {**event, "ts": round(event["ts"] + copy * period_us, 3), "args": arguments}
    for holder, key in ((event, "id"), (arguments, "correlation"), (arguments, "External id")):
        if isinstance(holder.get(key), int):
            holder[key] += copy * 1_000_000
    if event["name"].startswith("ProfilerStep#"):
        event["name"] = f"ProfilerStep#{copy * 1000 + int(event['name'].split('#')[1])}"
    return event


def tile(trace: dict[str, Any], least_bytes: float, file: Path) -> int:
    """Returns the bytes of JSON."""
    events = [x for x in trace["traceEvents"] if x["ph"] != "M" and x.get("cat") != "Trace"]
    spans = [(x["ts"], x["ts"] + x["dur"]) for x in events if x["ph"] == "X"]
    period_us = int(max(end for _, end in spans) - min(start for start, _ in spans)) + 1
    head = {key: value for key, value in trace.items() if key != "traceEvents"}
    head.setdefault("distributedInfo", {"rank": 0})
    file.parent.mkdir()
    with gzip.open(file, "wt", compresslevel=4) as out:
        size, copy = out.write(json.dumps(head)[:-1] + ', "traceEvents": [\n'), 0
        while size < least_bytes:
            lines = ",\n".join(json.dumps(moved(x, copy, period_us)) for x in events)
            size += out.write((",\n" if copy else "") + lines)
            copy += 1
        return size + out.write("\n]}\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--gpuscope", default="build/bin/gpuscope")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    data = arguments.trace.read_bytes()
    trace = json.loads(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)

    print(f"On {len(os.sched_getaffinity(0))} cores:")
    print("| JSON, MB | gpuscope, s | Its memory, MB | Peer, s | Its memory, MB |")
    print("|--:|--:|--:|--:|--:|")
    rows: list[tuple[int, float, float, float]] = []
    with tempfile.TemporaryDirectory() as scratch:
        files = {x: Path(scratch) / f"{x:.0f}" / "trace.json.gz" for x in (54e6, 200e6, 2e9)}
        sizes = [tile(trace, least_bytes, file) for least_bytes, file in files.items()]
        command = [arguments.gpuscope, "analyze", "--no-open", "--out", scratch]
        # In turns, because a shared machine changes its pace.
        rounds = [
            [run([sys.executable, "-c", PEER, str(files[54e6].parent)])]
            + [run([*command, str(file)]) for file in files.values()]
            for _ in range(arguments.rounds)
        ]
        of_the_peer, *of_each_size = zip(*rounds)
        for size, ours in zip(sizes, of_each_size):
            peers = () if rows else of_the_peer
            seconds, peak_mb = (
                statistics.median(x.seconds for x in ours),
                max(x.peak_mb for x in ours),
            )
            peer_s = statistics.median(float(x.output.split()[-1]) for x in peers) if peers else 0
            peer = f"{peer_s:.2f} | {max(x.peak_mb for x in peers):.0f}" if peers else " | "
            print(f"| {size / 1e6:.0f} | {seconds:.3f} | {peak_mb:.0f} | {peer} |", flush=True)
            rows.append((size, seconds, peak_mb, peer_s))
    small, middle, large = rows
    growth = large[1] / middle[1] * 10 * middle[0] / large[0]
    targets = (
        (f"At least 30× the peer's speed: {small[3] / small[1]:.1f}×", small[3] >= 30 * small[1]),
        (f"2 GB in under 1 GB of memory: {large[2]:.0f} MB", large[2] < 1000),
        (f"Ten times the events in about ten times as long: {growth:.1f}×", growth <= 11.5),
    )
    for words, met in targets:
        print(words, "(met)" if met else "(MISSED)")
    return 0 if all(met for _, met in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
