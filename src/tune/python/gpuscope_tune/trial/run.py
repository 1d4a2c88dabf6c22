"""One process's part in a run: it hears of each step, and reports once there have been enough."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any, Optional

from gpuscope_tune.trial.clock import Clock
from gpuscope_tune.trial.results import STEPS, Results
from gpuscope_tune.trial.survey import Survey
from gpuscope_tune.trial.wrapping import faults, guarded, torch

# What a step is counted by, from the best. A model's calls are "forward N".
MARKERS = ("optimizer", "backward", "token", "forward", "graph")
PATIENCE_S = 20  # For a better marker, as when evaluation comes before training.


def preference(marker: str) -> int:
    return MARKERS.index(marker.split()[0])


class Run:
    """src/tune/trial_report.hpp has the settings that it is given, and the report."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.marker: Optional[str] = settings["marker"]
        self.survey = None if self.marker else Survey(settings["variables"])
        self.results = Results()
        self.clocks: dict[str, Clock] = {}
        self.process: Optional[int] = None
        self.began_s = 0.0
        self.draws_random_numbers = False
        self.exit_delays_s: dict[int, float] = {}
        self.is_done = False

    def announce(self, news: str) -> None:
        Path(self.settings["folder"], news).touch()

    def is_ours(self) -> bool:
        """False in a loader's worker, and while a CUDA graph is captured."""
        cuda = torch().cuda
        if self.is_done or self.process not in (None, os.getpid()):
            return False
        if self.process is None and torch().utils.data.get_worker_info():
            return False
        return not (cuda.is_initialized() and cuda.is_current_stream_capturing())

    def begin(self) -> None:
        self.process, self.began_s = os.getpid(), time.perf_counter()
        if self.survey:
            self.survey.note_script()

    @guarded
    def step(self, marker: str) -> None:
        if self.marker not in (None, marker) or not self.is_ours():
            return
        if self.process is None:
            self.begin()
        if marker not in self.clocks:
            self.clocks[marker] = Clock(self.settings, is_survey=self.survey is not None)
        clock = self.clocks[marker]
        is_enough = clock.tick()
        if len(clock.host_s) == STEPS:
            self.announce("stepping")
        if self.marker and (len(clock.host_s) >= STEPS or clock.first_timed is not None):
            self.results.is_open = False
        if is_enough and (self.marker or self.is_best(marker)):
            self.finish(marker)

    def is_best(self, marker: str) -> bool:
        expected = ["optimizer"] if self.survey and self.survey.optimizers else []
        best = min(map(preference, [*self.clocks, *expected]))
        return preference(marker) == best or time.perf_counter() - self.began_s > PATIENCE_S

    @guarded
    def at_exit(self) -> None:
        has_crashed = hasattr(sys, "last_value")
        if self.clocks and not has_crashed and self.is_ours():
            timed = [x for x, clock in self.clocks.items() if clock.timed_from() is not None]
            if timed or self.marker:
                self.finish(self.marker or min(timed, key=preference), has_ended=True)

    def finish(self, marker: str, has_ended: bool = False) -> None:
        self.is_done = True
        distributed, cuda = torch().distributed, torch().cuda
        is_in_job = distributed.is_available() and distributed.is_initialized()
        if (distributed.get_rank() if is_in_job else int(os.environ.get("RANK", "0"))) != 0:
            return
        report = {
            "marker": marker,
            **self.clocks[marker].report(self.began_s),
            "results": guarded(self.results.report)() or Results().report(),
            "exit_delay_s": sum(self.exit_delays_s.values()),
            "draws_random_numbers": self.draws_random_numbers,
            # With its caching off, PyTorch counts nothing.
            "peak_bytes": (cuda.is_initialized() and cuda.max_memory_allocated()) or None,
            "survey": guarded(self.survey.report)() if self.survey else None,
            "faults": sorted(faults),
        }
        # One that has ended is judged by its exit status too, if that comes soon.
        file = Path(self.settings["folder"], "ended.json" if has_ended else "done.json")
        draft = file.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(report))
        draft.rename(file)
