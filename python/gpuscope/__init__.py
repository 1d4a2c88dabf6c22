"""Find out why GPU code is slow with `profile` and `analyze`, and time it with `timeit`."""

import sys
from pathlib import Path

if sys.version_info < (3, 12) and Path(__file__).with_name("_core.abi3.so").exists():
    raise ImportError(
        "this copy of gpuscope is for Python 3.12 or later; for an older one, "
        "run `pip install .` in its source"
    )

from gpuscope import _core, _notebook, report
from gpuscope._command import Error
from gpuscope._diagnosis import Diagnosis, analyze
from gpuscope._magic import load_ipython_extension
from gpuscope._profile import Profile, profile
from gpuscope._recorder import step
from gpuscope._results import Comparison, Timing, TimingWarning
from gpuscope._timer import compare, timeit

__all__ = [
    "Comparison",
    "Diagnosis",
    "Error",
    "Profile",
    "Timing",
    "TimingWarning",
    "analyze",
    "compare",
    "load_ipython_extension",
    "profile",
    "report",
    "step",
    "timeit",
]
__version__: str = _core.version

if _notebook.shell():
    load_ipython_extension(_notebook.shell())
