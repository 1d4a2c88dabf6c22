"""Makes a Python process a part of a run."""

import json
import linecache
import os
import threading
from typing import Any, Optional

from gpuscope_tune.trial import hooks, seeds
from gpuscope_tune.trial.run import Run
from gpuscope_tune.trial.wrapping import set_torch, when_imported


def keep_off_the_hub(module: Any) -> None:
    """Without observe(), which needs a PyTorch that our hooks support."""
    finish = module.TrainingArguments.__post_init__

    def __post_init__(arguments: Any) -> None:
        arguments.push_to_hub = False
        finish(arguments)

    module.TrainingArguments.__post_init__ = __post_init__


def check_line_cache_quickly() -> None:
    """Anomaly detection looks at each file of each traceback, thousands of times in a step. The
    sandbox makes a call with a path ten times as slow, and would so double the gain of switching
    it off. No source changes during a run, so a system call without one takes its place."""

    def checkcache(filename: Optional[str] = None) -> None:
        if filename in linecache.cache:
            os.times()

    linecache.checkcache = checkcache


def start() -> None:
    run = Run(json.loads(os.environ["GPUSCOPE_TRIAL"]))

    def attach(module: Any) -> None:
        # Before PyTorch 2.3, our hooks could not keep out of compiled code.
        if not hasattr(getattr(module, "compiler", None), "is_compiling"):
            return
        set_torch(module)
        run.announce("pytorch")
        module.manual_seed(seeds.seed_of("torch"))
        seeds.seed_loaders(lambda: run.results.is_open and not run.results.is_full())
        hooks.attach(run)
        if run.survey:
            run.survey.attach()
        # Before the handlers of atexit, and the wait for other threads.
        vars(threading)["_register_atexit"](run.at_exit)

    check_line_cache_quickly()
    seeds.seed_host()
    when_imported("torch", attach)
    when_imported("transformers.training_args", keep_off_the_hub)
