"""Lets many programs start and compile side by side, and yet be timed with the machine alone.

A process asks for its turn at its second step. All other jobs are then stopped until it has ended.
"""

import collections
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

VARIABLE = "TIMING_TURNS"
DRAIN_S = 0.08  # For the step that a stopped program has left on the GPU.
LONGEST_TURN_S = 40


def take_turn() -> None:
    folder = Path(os.environ[VARIABLE])
    sys.modules["harness"].wait_for_gpu()
    with open(folder / "requests", "w") as requests:
        print(os.getpid(), file=requests)
    while not (folder / str(os.getpid())).exists():
        time.sleep(0.005)


def after_a_turn(step: Callable[..., Any]) -> Callable[..., Any]:
    """The first two steps of each kind are not counted, so that no wait is taken for a warm-up."""
    counts = collections.Counter[object]()

    def counted(owner: Any, *marker: str) -> Any:
        if getattr(owner, "survey", None) or (marker and marker[0] != owner.marker):
            return step(owner, *marker)
        counts[marker] += 1
        if counts[marker] == 2:
            take_turn()
        return counts[marker] > 2 and step(owner, *marker)

    return counted


def attach() -> None:
    """For a sitecustomize.py."""
    import harness

    if "GPUSCOPE_TRIAL" not in os.environ:
        setattr(harness.Clock, "tick", after_a_turn(harness.Clock.tick))  # noqa: B010
        return
    run = sys.modules["gpuscope_tune.trial.run"].Run
    begin = run.begin

    def begin_in_turn(self: Any) -> None:
        if self.survey:
            take_turn()
        begin(self)

    run.begin, run.step = begin_in_turn, after_a_turn(run.step)


def parents() -> dict[int, int]:
    """Of the processes that have not ended."""
    found: dict[int, int] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError):
            state, parent, *_ = Path("/proc", name, "stat").read_text().rpartition(")")[2].split()
            found |= {} if state == "Z" else {int(name): int(parent)}
    return found


def tree_of(root: int, known: dict[int, int]) -> list[int]:
    tree = [root]
    for process in tree:
        tree += [child for child, parent in known.items() if parent == process]
    return tree


def signal_all(processes: Sequence[int], number: int) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, number)


class Turns:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.stopped_s: dict[int, float] = {}  # By each job's first process.
        self.lock = threading.Lock()
        folder.mkdir()
        os.mkfifo(folder / "requests")
        (folder / "sitecustomize.py").write_text("import timing_turns\ntiming_turns.attach()\n")
        threading.Thread(target=self.serve, daemon=True).start()

    def run(self, words: Sequence[Any], env: dict[str, str], **options: Any) -> tuple[int, float]:
        """Gives its exit status, and for how long it was not stopped."""
        path = f"{self.folder}:{Path(__file__).parent}:{env['PYTHONPATH']}"
        with self.lock:
            start_s = time.monotonic()
            env = {**env, VARIABLE: str(self.folder), "PYTHONPATH": path}
            job = subprocess.Popen(words, env=env, **options)
            self.stopped_s[job.pid] = 0
        status, end_s = job.wait(), time.monotonic()
        with self.lock:
            return status, end_s - start_s - self.stopped_s.pop(job.pid)

    @contextlib.contextmanager
    def others_stopped(self, process: int) -> Iterator[None]:
        with self.lock:
            start_s, known = time.monotonic(), parents()
            jobs = [x for x in self.stopped_s if process not in tree_of(x, known)]
            others: list[int] = []
            # One may have started another just before it was stopped.
            while new := [x for job in jobs for x in tree_of(job, known) if x not in others]:
                signal_all(new, signal.SIGSTOP)
                others, known = others + new, parents()
            try:
                yield
            finally:
                signal_all(others, signal.SIGCONT)
                for job in jobs:
                    self.stopped_s[job] += time.monotonic() - start_s

    def serve(self) -> None:
        # Open for writing too, so that it never reads as ended.
        with open(os.open(self.folder / "requests", os.O_RDWR)) as requests:
            for process in map(int, requests):
                with self.others_stopped(process):
                    time.sleep(DRAIN_S)
                    (self.folder / str(process)).touch()
                    deadline_s = time.monotonic() + LONGEST_TURN_S
                    # Its context is on the card until its last thread has gone.
                    while os.path.exists(f"/proc/{process}") and time.monotonic() < deadline_s:
                        time.sleep(0.01)
                    (self.folder / str(process)).unlink()
