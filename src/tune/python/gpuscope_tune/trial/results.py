"""Samples of what the program computes in its first steps."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Optional

from gpuscope_tune.trial.wrapping import guarded, torch

STEPS = 5  # Later on, training has magnified every rounding error.
MOST_LOSSES = 64
MOST_OUTPUTS = 24
MOST_BATCHES = 64
TENSORS_PER_OUTPUT = 4
VALUES_PER_TENSOR = 1024
MASKED = 1e30  # Such a value stands for minus infinity, and would drown all the others.


def tensors_in(value: object) -> Iterator[Any]:
    todo = [value]
    while todo:
        one = todo.pop()
        if isinstance(one, torch().Tensor):
            yield one
        elif isinstance(one, Mapping):
            todo += reversed(list(one.values()))
        elif isinstance(one, (list, tuple)):
            todo += reversed(one)


def plain_tensors_in(value: object) -> list[Any]:
    """Those whose elements can be sampled."""
    tensors = (x for x in tensors_in(value) if x.layout == torch().strided and not x.is_nested)
    return [x for x in tensors if x.numel() > 0 and not (x.is_complex() or x.is_meta)]


def is_lazy(model: Any) -> bool:
    weights = torch().nn.Module.named_parameters(model)
    return any(torch().nn.parameter.is_lazy(x) for _, x in weights)


def weights_of(model: Any) -> list[Any]:
    """A lazy layer has none before its first call, and a class may redefine `parameters`."""
    weights = (x for _, x in torch().nn.Module.named_parameters(model))
    return [x for x in weights if not torch().nn.parameter.is_lazy(x) and x.is_floating_point()]


def sample_of(tensor: Any) -> Any:
    """By the elements' indices, so whatever their layout. It does not wait for the GPU."""
    count = tensor.numel()
    # An odd stride does not stay in one column of the usual widths.
    stride = count // VALUES_PER_TENSOR | 1
    return torch().take(tensor.detach(), torch().arange(0, count, stride, device=tensor.device))


def numbers_of(sample: Any) -> list[Optional[float]]:
    return [float(x) if math.isfinite(x) and abs(x) < MASKED else None for x in sample.tolist()]


class Results:
    def __init__(self) -> None:
        self.is_open = True
        self.updates = 0
        self.losses: list[Any] = []
        self.outputs: list[Any] = []
        self.batches: list[Any] = []

    def is_full(self) -> bool:
        return self.updates >= STEPS or len(self.losses) >= MOST_LOSSES

    def add_loss(self, roots: object) -> None:
        if self.is_open and not self.is_full():
            self.losses += [sample_of(x) for x in tensors_in(roots) if x.numel() == 1]

    @guarded
    def add_batch(self, batch: object) -> None:
        if self.is_open and not self.is_full() and len(self.batches) < MOST_BATCHES:
            self.batches += map(sample_of, plain_tensors_in(batch)[:TENSORS_PER_OUTPUT])

    @guarded
    def add_output(self, output: object) -> None:
        if self.is_open and self.updates == 0 and len(self.outputs) < MOST_OUTPUTS:
            tensors = plain_tensors_in(output)
            wanted = [x for x in tensors if x.is_floating_point()] or tensors
            self.outputs += map(sample_of, wanted[:TENSORS_PER_OUTPUT])

    def report(self) -> dict[str, Any]:
        return {
            "losses": [numbers_of(x) for x in self.losses],
            "outputs": [numbers_of(x) for x in self.outputs],
            "batches": [numbers_of(x) for x in self.batches],
        }


def perturb(model: Any, roundoff: float) -> None:
    """Moves each weight by a rounding error, to show how far such errors move the results."""
    for weight in weights_of(model):
        if not weight.is_meta:
            generator = torch().Generator(weight.device).manual_seed(0)
            factor = torch().empty(weight.shape, dtype=torch().float32, device=weight.device)
            weight.data.mul_(factor.uniform_(1 - roundoff, 1 + roundoff, generator=generator))
