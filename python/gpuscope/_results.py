"""What `timeit` and `compare` return."""

from __future__ import annotations

from dataclasses import dataclass

from gpuscope._notebook import shell


class TimingWarning(UserWarning):
    """A reason why a time may not mean what it seems to. `kind` names it for programs."""

    def __init__(self, text: str, kind: str = "") -> None:
        super().__init__(text)
        self.kind = kind


class _Printed:
    """A notebook shows the value of a cell, which would repeat the line that was just printed."""

    line: str
    _printed_in_cell: object = None

    def __str__(self) -> str:
        return self.line

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.line}>"

    def _print(self) -> None:
        try:
            print(self.line)
        except UnicodeEncodeError:
            plain = self.line.replace("µ", "u").replace("×", "x")
            print(plain.encode("ascii", "replace").decode())
        object.__setattr__(self, "_printed_in_cell", _cell())

    def _ipython_display_(self) -> None:
        if self._printed_in_cell is None or self._printed_in_cell != _cell():
            print(self.line)


def _cell() -> object:
    return getattr(shell(), "execution_count", None)


@dataclass(frozen=True, repr=False)
class Timing(_Printed):
    """The times of one call."""

    median_ms: float
    """From the call until all its work is done, launch gaps included."""
    device_ms: float | None
    """The part of that in which a GPU worked. None on the host, or where it cannot be traced."""
    dispatch_ms: float
    """Until the call returned: what a plain clock says."""
    mean_ms: float
    p95_ms: float
    spread: float
    """The interquartile range of the samples, as a share of their median."""
    ci_low_ms: float
    """With `ci_high_ms`, the median's 95% confidence interval."""
    ci_high_ms: float
    first_ms: float
    """The first call, with whatever it had to load or compile."""
    samples_ms: tuple[float, ...]
    kernels: int | None
    """In one call."""
    device: str
    """The card's name, or "host"."""
    tflops: float | None
    gbps: float | None
    flops_share: float | None
    """From 0 to 1, of the datasheet's figure for `peak`."""
    bytes_share: float | None
    peak: str | None
    warnings: tuple[TimingWarning, ...]
    line: str


@dataclass(frozen=True, repr=False)
class Comparison(_Printed):
    """Two calls, timed in alternation."""

    first: Timing
    second: Timing
    ratio: float
    """The first's time over the second's: above 1, the second is faster."""
    ci_low: float
    """With `ci_high`, the ratio's 95% confidence interval."""
    ci_high: float
    distinguishable: bool
    """Whether the whole interval is more than 1% away from 1."""
    device_ratio: float | None
    line: str
    same_results: bool | None = None
    """Whether the two return the same, but for rounding. None where that cannot be told."""
    warnings: tuple[TimingWarning, ...] = ()
    """About the two together. `first` and `second` have their own."""
