"""Times the steps of a loop, and says when there have been enough."""

import itertools
import statistics
import sys
import time
from typing import Any, Optional

from gpuscope_tune.trial import results
from gpuscope_tune.trial.wrapping import torch

WARM_UP_S = 0.3  # It also uses up the batches that a loader made during the first step.
LEAST_STEPS = 10
FEWEST_STEPS = 3  # Where steps are slow, or the program ends.
LONGEST_S = 5.0
WANTED_ERROR = 0.03  # Of the mean step.
CHECK_EVERY_S = 0.5
MOST_RESTARTS = 6  # A program that goes on compiling pays for that in its steps.


def compilations() -> int:
    dynamo = sys.modules.get("torch._dynamo.utils")
    return int(dynamo.counters["stats"]["unique_graphs"]) if dynamo else 0


def slow_start(steps_s: list[float], least_s: float) -> int:
    """How many of the first steps are a warm-up, as when cuDNN plans for each length once.

    One slow step may be an epoch's start, and slow steps that come back are the loop's own.
    """
    if len(steps_s) < LEAST_STEPS:
        return 0
    slow_s = 2 * statistics.median(steps_s[len(steps_s) // 2 :])
    first = list(itertools.takewhile(lambda x: x > slow_s, steps_s))
    rest = steps_s[len(first) :]
    comes_back = sum(x for x in rest if x > slow_s) > sum(first) / 4
    return (
        len(first) if len(first) >= FEWEST_STEPS and sum(rest) >= least_s and not comes_back else 0
    )


class Clock:
    """Steps end at CUDA events, so that the host never waits for the GPU on our account."""

    def __init__(self, least_s: float, least_steps: int, is_survey: bool) -> None:
        self.least_s, self.least_steps = least_s, max(least_steps, LEAST_STEPS)
        self.is_survey = is_survey
        self.device: Optional[int] = None
        self.host_s: list[float] = []
        self.events: list[Any] = []
        self.steps_s: list[float] = []
        self.compilations = self.restarts = self.warm_from = 0
        self.first_timed: Optional[int] = None
        self.next_check_s = 0.0

    def tick(self) -> bool:
        """To be called once in each step. True once enough have been timed."""
        self.mark()
        at, now_s = len(self.host_s) - 1, self.host_s[-1]
        if self.compilations != compilations() and self.restarts < MOST_RESTARTS:
            self.compilations, self.restarts = compilations(), self.restarts + 1
            self.warm_from, self.first_timed = at, None
        if self.first_timed is None:
            steps, seconds = at - self.warm_from, now_s - self.host_s[self.warm_from]
            if (steps >= results.STEPS - 1 and seconds >= WARM_UP_S) or seconds >= LONGEST_S:
                self.begin_timing()
            return False
        steps, seconds = at - self.first_timed, now_s - self.host_s[self.first_timed]
        if seconds >= LONGEST_S:
            return steps >= FEWEST_STEPS
        if seconds < self.least_s or steps < self.least_steps or now_s < self.next_check_s:
            return False
        self.next_check_s = now_s + CHECK_EVERY_S
        if self.is_survey:
            return True
        self.read_finished_steps()
        self.first_timed += slow_start(self.steps_s[self.first_timed :], self.least_s)
        return self.is_precise()

    def begin_timing(self) -> None:
        self.first_timed = len(self.host_s)

    def mark(self) -> None:
        cuda = torch().cuda
        if not self.host_s and not self.is_survey and cuda.is_initialized():
            self.device = cuda.current_device()
        if self.device is not None:
            self.events.append(cuda.Event(enable_timing=True))
            self.events[-1].record(cuda.current_stream(self.device))
        self.host_s.append(time.perf_counter())

    def read_finished_steps(self) -> None:
        for at in range(len(self.steps_s), len(self.host_s) - 1):
            if not self.events:
                self.steps_s.append(self.host_s[at + 1] - self.host_s[at])
            elif self.events[at].query() and self.events[at + 1].query():
                self.steps_s.append(self.events[at].elapsed_time(self.events[at + 1]) / 1e3)
            else:
                return

    def is_precise(self) -> bool:
        timed = self.steps_s[self.first_timed :]
        if len(timed) < LEAST_STEPS:
            return False
        mean = statistics.fmean(timed)
        variance = statistics.fmean([(x - mean) ** 2 for x in timed])
        return variance / len(timed) <= (WANTED_ERROR * mean) ** 2

    def timed_from(self) -> Optional[int]:
        """Of a program that has ended early, the steps after the least of warm-ups."""
        for first in (self.first_timed, self.warm_from + results.STEPS - 1):
            if first is not None and len(self.host_s) - 1 - first >= FEWEST_STEPS:
                return first
        return None

    def report(self, began_s: float) -> dict[str, Any]:
        if self.device is not None:
            torch().cuda.synchronize(self.device)
        self.read_finished_steps()
        first = self.timed_from()
        if first is None:
            return {"first_step": 0, "steps_s": [], "warm_up_s": 0}
        timed = self.steps_s[first:]
        warm_up_s = self.host_s[first - 1] - began_s - first * statistics.fmean(timed)
        return {"first_step": first, "steps_s": timed, "warm_up_s": warm_up_s}
