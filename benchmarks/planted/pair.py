"""A program with a planted fault, beside its fix, and what recording either needs."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Optional

Step = Callable[[], object]


class Pair(NamedTuple):
    cause: Optional[str]  # None for a healthy program.
    slow: Step
    fixed: Optional[Step] = None  # With the whole cause gone, and nothing else changed.
    period: int = 1  # Steps after which the program repeats itself.


class Pace(NamedTuple):
    step_ms: float
    steps_to_record: int


def run_steps(step: Step, count: int, wait: Step) -> float:
    """Return the mean seconds of a step."""
    start_s = time.perf_counter()
    for _ in range(count):
        step()
    wait()
    return (time.perf_counter() - start_s) / count


def steps_to_record(step_s: float, period: int) -> int:
    return period * (4 if step_s > 0.1 or period > 1 else 8)


def pace_of(step: Step, period: int, wait: Step) -> Pace:
    """Warm up, and time the program with no profiler."""
    run_steps(step, period, wait)
    rough_s = run_steps(step, period, wait)
    rounds = 1 if rough_s > 0.1 else 3
    count = period * max(2, min(200, round(0.06 / rough_s / period)))
    means_s = sorted(run_steps(step, count, wait) for _ in range(rounds))
    return Pace(1e3 * means_s[rounds // 2], steps_to_record(rough_s, period))


def save_truth(folder: Path, name: str, pair: Pair, steps_ms: dict[str, float]) -> None:
    """Write what `analyze` should find in the captures of this name."""
    (folder / f"{name}.truth").write_text(json.dumps({"cause": pair.cause, **steps_ms}) + "\n")
    print(name, steps_ms, flush=True)


def variants(pair: Pair) -> dict[str, Step]:
    return {"slow": pair.slow, "fixed": pair.fixed} if pair.fixed else {"slow": pair.slow}
