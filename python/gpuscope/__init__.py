"""Time GPU code correctly: `timeit` for one call, and `compare` for two."""

from gpuscope import _core
from gpuscope._results import Comparison, Timing, TimingWarning
from gpuscope._timer import compare, timeit

__all__ = ["Comparison", "Timing", "TimingWarning", "compare", "timeit"]
__version__: str = _core.version
