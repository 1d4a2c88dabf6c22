"""Time GPU code correctly: `timeit` for one call, and `compare` for two."""

import sys
from pathlib import Path

if sys.version_info < (3, 12) and Path(__file__).with_name("_core.abi3.so").exists():
    raise ImportError(
        "this copy of gpuscope is for Python 3.12 or later; for an older one, "
        "run `pip install .` in its source"
    )

from gpuscope import _core
from gpuscope._results import Comparison, Timing, TimingWarning
from gpuscope._timer import compare, timeit

__all__ = ["Comparison", "Timing", "TimingWarning", "compare", "timeit"]
__version__: str = _core.version
