"""Runs the fuzz targets in turn. Exits with 1 if any of them finds something."""

import argparse
import math
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from seeds import SEEDS

# Far above what an input of this size needs, so that passing one is a finding.
BOUNDS = ("-max_len=100000", "-timeout=25", "-rss_limit_mb=2048", "-malloc_limit_mb=1024")
MOST_FINDINGS = 5


def spent_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def plant(target, folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for number, seed in enumerate(SEEDS[target]()):
        (folder / str(number)).write_bytes(seed.encode() if isinstance(seed, str) else seed)


def cpu_s(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run_once(fuzzer, target, folder, most_cpu_s, *flags):
    """The program's status and its output, which is also added to the target's log."""
    command = [
        fuzzer,
        f"--target={target}",
        f"-artifact_prefix={folder}/findings/",
        *BOUNDS,
        *flags,
    ]
    # The targets write each input to a file.
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=in_memory) as scratch, (folder / "log").open("a+b") as log:
        start = log.tell()
        process = subprocess.Popen(command, env={**os.environ, "TMPDIR": scratch}, stderr=log)
        while process.poll() is None:
            # libFuzzer's own bound is on the wall clock. At this signal it ends in good order.
            if cpu_s(process) >= most_cpu_s:
                process.send_signal(signal.SIGUSR1)
            time.sleep(0.2)
        log.seek(start)
        return process.returncode, log.read().decode(errors="replace")


def fuzz(fuzzer, target, folder, seconds):
    """Prints a row of figures, and returns the number of findings."""
    plant(target, folder / "seeds")
    for name in ("corpus", "findings"):
        (folder / name).mkdir(exist_ok=True)
    flags = ["-print_final_stats=1", folder / "corpus" if seconds else "-runs=0", folder / "seeds"]
    start_s = spent_s()
    executions = edges = findings = 0
    # libFuzzer stops at a finding.
    while not executions or (spent_s() - start_s < seconds and findings < MOST_FINDINGS):
        left_s = max(1, start_s + seconds - spent_s()) if seconds else math.inf
        status, output = run_once(fuzzer, target, folder, left_s, *flags)
        counted = re.search(r"number_of_executed_units: (\d+)", output)
        if not counted:
            sys.exit(f"{target} did not start:\n{output[-4000:]}")
        executions += int(counted[1])
        edges = max([edges, *map(int, re.findall(r" cov: (\d+)", output))])
        if status != 0:
            findings += 1
            print(re.split(r"^#\d+\t.*\n", output, flags=re.M)[-1][:6000], file=sys.stderr)
    print(f"{target:<14}{spent_s() - start_s:>8.0f}{executions:>12}{edges:>8}{findings:>10}")
    return findings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", help=f"default: {', '.join(SEEDS)}")
    parser.add_argument(
        "--seconds", type=int, default=600, help="CPU time for each; 0 runs its seeds once"
    )
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.targets) - set(SEEDS):
        parser.error(f"there is no target {unknown.pop()}; choose from {', '.join(SEEDS)}")
    sys.stdout.reconfigure(line_buffering=True)
    print(f"{'Target':<14}{'CPU s':>8}{'Executions':>12}{'Edges':>8}{'Findings':>10}")
    fuzzer = arguments.build.resolve() / "tests/fuzzer"
    findings = [
        fuzz(fuzzer, target, arguments.build / "fuzz" / target, arguments.seconds)
        for target in arguments.targets or SEEDS
    ]
    return 1 if any(findings) else 0


if __name__ == "__main__":
    sys.exit(main())
