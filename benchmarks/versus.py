"""Run gpuscope and PyTorch in turns on one device, and print the ratios and the targets.

Exits with 1 when a target is missed, and with 2 when the comparison could not be made.
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import transfers
from targets import Report, Row, Verdict, cpu_verdicts, figure, gpu_verdicts

COMPARED = (
    "bandwidth,pcie,gemm,rect,activations,jitter,overlap,accuracy,launch,"
    "conv,train,transformer,sdp,llm"
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuscope", default="build/bin/gpuscope", help="the program to run")
    parser.add_argument("--tools", type=Path, default="build/tools", help="its helpers' folder")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda:N")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each side (default 5)")
    parser.add_argument("--only", help="GPU sections, separated by commas")
    parser.add_argument("--save", type=Path, help="write every round's figures to this JSON file")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def run_json(command: list[str]) -> Report:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
    report: Report = json.loads(done.stdout)
    return report


def print_tables(rows: list[Row], verdicts: list[Verdict]) -> None:
    print("| Figure | gpuscope | Peer | Ratio | Its interval | Turns |")
    print("|---|--:|--:|--:|--:|--:|")
    for row in rows:
        ours, peers = statistics.median(row.ours), statistics.median(row.peers)
        low, high = row.interval
        print(
            f"| `{row.path}` | {ours:.4g} | {peers:.4g} | {row.ratio:.3f} "
            f"| {low:.3f} to {high:.3f} | {len(row.ours)} |"
        )
    print("\n| Target | Measured | Met |")
    print("|---|---|---|")
    for verdict in verdicts:
        print(f"| {verdict.target} | {verdict.measured} | {'yes' if verdict.met else 'NO'} |")


def compare(arguments: argparse.Namespace, out: str) -> bool:
    device = arguments.device
    if device == "auto":
        device = run_json([arguments.gpuscope, "info", "--json"])["devices"][0]["device"]
    on_cpu = device == "cpu"
    bench = [arguments.gpuscope, "bench", "--json", "--no-open", "--out", out, "--device", device]
    whole_run = ["--preset", "quick"] if on_cpu else ["--only", arguments.only or COMPARED]
    peer = importlib.import_module("cpu_peer" if on_cpu else "gpu_peer")
    by_path: dict[str, Row] = {}
    reports: list[Report] = []

    def save() -> None:
        if arguments.save:
            figures = [vars(row) for row in by_path.values()]
            arguments.save.write_text(json.dumps({"figures": figures, "reports": reports}))

    for number in range(1, arguments.rounds + 1):
        print(f"round {number} of {arguments.rounds}", file=sys.stderr)
        reports.append(report := run_json(bench + whole_run))
        for path, peers_figure in peer.measure(report).items():
            row = by_path.setdefault(path, Row(path, [], []))
            row.ours.append(figure(report, path))
            row.peers.append(peers_figure)
        save()
    if not on_cpu:
        for row in transfers.compare(arguments.tools, reports[0], peer.transfer):
            by_path[row.path] = row
            save()

    rows = list(by_path.values())
    verdicts = list((cpu_verdicts if on_cpu else gpu_verdicts)(rows, reports))
    duration_s = statistics.median(report["meta"]["duration_s"] for report in reports)
    print(
        f"{reports[0]['system']['device_name']} against {peer.describe()}: medians of "
        f"{arguments.rounds} rounds. gpuscope's runs took {duration_s:.0f} s.\n"
    )
    print_tables(rows, verdicts)
    if not on_cpu and peer.notes():
        print("\nPyTorch's forms, fastest first:\n")
        for path, forms in peer.notes().items():
            print(f"- `{path}`: {forms}")
    if arguments.only and not on_cpu:
        print(f"\nThese verdicts cover only: {arguments.only}.")
    # From the second round on, this process's idle CUDA context counts as "another process".
    for text in sorted({text for report in reports for text in report["warnings"]}):
        print(f"\ngpuscope warned: {text}.")
    return all(verdict.met for verdict in verdicts)


def main() -> int:
    arguments = parse_arguments()
    try:
        with tempfile.TemporaryDirectory() as out:
            return 0 if compare(arguments, out) else 1
    except ImportError as error:
        print(f"versus: {error}; run this with a Python that has PyTorch.", file=sys.stderr)
    except (OSError, RuntimeError) as error:
        print(f"versus: {error}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
