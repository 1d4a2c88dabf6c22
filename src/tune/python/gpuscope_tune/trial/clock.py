"""Times the steps of a loop, and says when there have been enough."""

import bisect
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
    slow_s = 2 * statistics.median(steps_s[len(steps_s) // 2 :])
    first = list(itertools.takewhile(lambda x: x > slow_s, steps_s))
    rest = steps_s[len(first) :]
    comes_back = sum(x for x in rest if x > slow_s) > sum(first) / 4
    is_long = len(first) >= FEWEST_STEPS and len(rest) >= LEAST_STEPS and sum(rest) >= least_s
    return len(first) if is_long and not comes_back else 0


def is_precise(steps_s: list[float]) -> bool:
    if len(steps_s) < LEAST_STEPS:
        return False
    mean = statistics.fmean(steps_s)
    variance = statistics.fmean([(x - mean) ** 2 for x in steps_s])
    return variance / len(steps_s) <= (WANTED_ERROR * mean) ** 2


def enough_of(steps_s: list[float], least_s: float) -> list[float]:
    """The first of them, if those stand for all. Every later run has to make as many."""
    count = max(LEAST_STEPS, bisect.bisect(list(itertools.accumulate(steps_s)), least_s) + 1)
    error = statistics.fmean(steps_s[:count]) / statistics.fmean(steps_s) - 1
    is_enough = is_precise(steps_s[:count]) and abs(error) <= 2 * WANTED_ERROR
    return steps_s[:count] if is_enough else steps_s


class Clock:
    """Steps end at CUDA events, so that the host never waits for the GPU on our account.

    The first timed run is given no steps. It goes on for the longest time, and so finds which
    steps all runs have to time.
    """

    def __init__(self, settings: dict[str, Any], is_survey: bool) -> None:
        self.least_s, self.least_first = settings["least_s"], settings["first_step"]
        self.least_steps = max(settings["least_steps"], LEAST_STEPS)
        self.chooses_steps = not is_survey and settings["least_steps"] == 0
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
            is_warm = steps >= results.STEPS - 1 and seconds >= WARM_UP_S
            if (is_warm and at + 1 >= self.least_first) or seconds >= LONGEST_S:
                self.begin_timing()
            return False
        steps, seconds = at - self.first_timed, now_s - self.host_s[self.first_timed]
        if seconds >= LONGEST_S:
            return steps >= FEWEST_STEPS
        if seconds < self.least_s or steps < self.least_steps or now_s < self.next_check_s:
            return False
        self.next_check_s = now_s + CHECK_EVERY_S
        self.read_finished_steps()
        is_timed = not self.chooses_steps and is_precise(self.steps_s[self.first_timed :])
        return self.is_survey or is_timed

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
        if self.chooses_steps:
            first += slow_start(self.steps_s[first:], self.least_s)
        timed = self.steps_s[first:]
        timed = enough_of(timed, self.least_s) if self.chooses_steps else timed
        warm_up_s = self.host_s[first - 1] - began_s - first * statistics.fmean(timed)
        return {"first_step": first, "steps_s": timed, "warm_up_s": warm_up_s}
