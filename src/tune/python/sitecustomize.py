"""Python imports this as it starts, in every process of a run by `gpuscope tune`."""

import importlib.machinery
import importlib.util
import os
import sys


def run_the_one_that_this_hides() -> None:
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec(__name__, others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


try:
    from gpuscope_tune.trial.start import start

    start()
finally:
    run_the_one_that_this_hides()
