"""Makes two runs draw the same random numbers, even with other loader workers or kernels."""

import contextlib
import itertools
import os
import random
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from gpuscope_tune.trial.wrapping import torch, when_imported, wrap


def seed_of(*parts: object) -> int:
    return zlib.crc32(repr((os.environ.get("RANK"), parts)).encode())


def seed_numpy(module: Any) -> None:
    module.seed(seed_of("numpy"))
    unseeded, calls = module.default_rng, itertools.count()

    def default_rng(seed: object = None) -> Any:
        return unseeded(seed_of("generator", next(calls)) if seed is None else seed)

    module.default_rng = default_rng


def seed_host() -> None:
    """A program that sets seeds of its own does so later, and keeps them."""
    random.seed(seed_of("python"))
    when_imported("numpy.random", seed_numpy)


def generators() -> list[Any]:
    cuda = torch().cuda
    on_gpu = [cuda.default_generators[cuda.current_device()]] if cuda.is_initialized() else []
    return [torch().default_generator, *on_gpu]


def seed_torch(*parts: object) -> None:
    for generator in generators():
        generator.manual_seed(seed_of(*parts))


def torch_state() -> list[Any]:
    return [generator.get_state().tolist() for generator in generators()]


@contextlib.contextmanager
def seeded_apart(*parts: object) -> Iterator[None]:
    """The host's generators get this seed, and afterwards go on as they were."""
    generator, numpy = torch().default_generator, sys.modules.get("numpy.random")
    with contextlib.ExitStack() as restore:
        restore.callback(generator.set_state, generator.get_state())
        restore.callback(random.setstate, random.getstate())
        generator.manual_seed(seed_of(*parts))
        random.seed(seed_of(*parts))
        if numpy:
            restore.callback(numpy.set_state, numpy.get_state())
            numpy.seed(seed_of(*parts))
        yield


def seed_loaders(is_comparing: Callable[[], bool]) -> None:
    """A batch's augmentation then follows from its indices, whichever process makes it."""
    data, epochs = torch().utils.data, itertools.count()

    def fetch(original: Callable[..., Any], fetcher: Any, indices: Any) -> Any:
        if not is_comparing():
            return original(fetcher, indices)
        with seeded_apart("batch", indices):
            return original(fetcher, indices)

    def fetch_next(original: Callable[..., Any], fetcher: Any, indices: Any) -> Any:
        if not is_comparing():
            return original(fetcher, indices)
        worker = data.get_worker_info()
        count = next(vars(fetcher).setdefault("gpuscope_count", itertools.count()))
        with seeded_apart("stream", worker.id if worker else 0, count):
            return original(fetcher, indices)

    # Workers that persist draw one number less for each epoch, which would shift the shuffle.
    def shuffle(original: Callable[..., Any], sampler: Any) -> Iterator[Any]:
        indices = original(sampler)
        with seeded_apart("epoch", next(epochs)):
            first = list(itertools.islice(indices, 1))
        yield from first
        yield from indices

    wrap(data._utils.fetch._MapDatasetFetcher, "fetch", fetch)
    wrap(data._utils.fetch._IterableDatasetFetcher, "fetch", fetch_next)
    wrap(data.RandomSampler, "__iter__", shuffle)
