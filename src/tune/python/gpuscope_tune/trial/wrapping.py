"""Attaches to libraries as the program imports them, and imports none itself."""

import functools
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from typing import Any, Optional

Action = Callable[[Any], None]

LIGHTNING = ("lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer")
# These may be what first imports PyTorch, and so be half imported when our hooks are made.
WATCHED = (
    "transformers.training_args",
    "transformers.trainer",
    "transformers.generation.utils",
    "transformers.generation.logits_process",
    *LIGHTNING,
)

# Faults of our own, by their type and place. None may change the program's fate.
faults: set[str] = set()


def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except Exception as error:
            faults.add(f"{type(error).__name__} in {function.__qualname__}")
            return None

    return call


class Finder(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self.actions: dict[str, list[Action]] = {x: [] for x in WATCHED}
        self.sought: set[str] = set()

    def find_spec(self, name: str, *_: Any, **__: Any) -> Optional[importlib.machinery.ModuleSpec]:
        if name not in self.actions or name in self.sought:
            return None
        self.sought.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.sought.remove(name)
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                for action in self.actions.pop(module.__name__, []):
                    guarded(action)(module)

            loader.exec_module = exec_module
        return spec


finder = Finder()


def when_imported(name: str, action: Action) -> None:
    if finder not in sys.meta_path:
        sys.meta_path.insert(0, finder)
    if name in sys.modules and name not in finder.actions:
        guarded(action)(sys.modules[name])
    else:
        finder.actions.setdefault(name, []).append(action)


def is_compiling() -> bool:
    """Dynamo takes this for a constant, and so leaves what depends on it out of its graphs."""
    return bool(torch().compiler.is_compiling())


_loaded: dict[str, Any] = {}


def torch() -> Any:
    return _loaded["torch"]


def set_torch(module: Any) -> None:
    _loaded["torch"] = module


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """`around` is called in its place, with the original and then the arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        if is_compiling():
            return original(*arguments, **options)
        return around(original, *arguments, **options)

    setattr(owner, name, wrapper)


def observe(owner: Any, name: str, observer: Callable[..., object]) -> None:
    """`observer` gets the arguments of each call, before it."""
    safe = guarded(observer)

    def around(original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        safe(*arguments, **options)
        return original(*arguments, **options)

    wrap(owner, name, around)
