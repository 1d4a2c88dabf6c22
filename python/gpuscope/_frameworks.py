"""What the timer knows about PyTorch and JAX. It looks only at those that the program imported."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from gpuscope._results import TimingWarning

Waiter = Callable[[Any], object]

# A result may be a list of a million numbers, or hold itself.
_MOST_ITEMS = 64
_DEEPEST = 4


def _parts(value: object) -> Iterable[object]:
    if isinstance(value, Mapping):
        return value.values()
    if isinstance(value, (list, tuple)):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return ()


def arrays_in(value: object, depth: int = 0) -> Iterator[Any]:
    """The first few arrays of any framework, within containers too."""
    if hasattr(type(value), "dtype") and hasattr(type(value), "shape"):
        yield value
    elif depth < _DEEPEST:
        for part in islice(_parts(value), _MOST_ITEMS):
            yield from arrays_in(part, depth + 1)


def waiter_for(result: object) -> Waiter | None:
    """JAX may return before it has launched anything, so an idle GPU proves nothing."""
    if hasattr(type(result), "block_until_ready"):
        return lambda array: array.block_until_ready()
    jax = sys.modules.get("jax")
    if jax is None:
        return None

    def waitable(value: object) -> list[Any]:
        return [array for array in arrays_in(value) if hasattr(array, "block_until_ready")]

    try:
        leaves = jax.tree_util.tree_leaves(result)
    except (TypeError, ValueError, RecursionError):  # Keys that cannot be sorted, or a cycle.
        leaves = []
    if any(hasattr(type(leaf), "block_until_ready") for leaf in leaves):
        waiter: Waiter = jax.block_until_ready
        return waiter
    # JAX does not look into a plain dataclass.
    return (lambda value: jax.block_until_ready(waitable(value))) if waitable(result) else None


def profiler_is_running() -> bool | None:
    """False only if CUPTI can be held by none but PyTorch's profiler, which has finished."""
    jax_state = getattr(sys.modules.get("jax._src.profiler"), "_profile_state", None)
    profiler = sys.modules.get("torch.autograd.profiler")
    is_on = getattr(profiler, "_is_profiler_enabled", None)
    if is_on or getattr(jax_state, "profile_session", None) is not None:
        return True
    return None if is_on is None or "triton.profiler" in sys.modules else False


def module_of(function: object) -> Any:
    """The PyTorch module that `function` is, or is a method of. Else None."""
    kind = getattr(sys.modules.get("torch.nn"), "Module", ())
    owners = (function, getattr(function, "__self__", None))
    return next((owner for owner in owners if isinstance(owner, kind)), None)


def module_warnings(module: Any, has_graph: bool) -> list[TimingWarning]:
    found = []
    if any(getattr(part, "training", False) for part in module.modules()):
        text = (
            "the module is in training mode, so dropout ran and batch normalization updated its "
            "statistics; to time inference, call model.eval() first"
        )
        found.append(TimingWarning(text, "training-mode"))
    if has_graph:
        text = (
            "autograd is on, so each call recorded a graph for a backward pass; to time inference, "
            "do it under torch.inference_mode()"
        )
        found.append(TimingWarning(text, "autograd"))
    return found
