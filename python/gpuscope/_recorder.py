"""The recorder, within this process."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os

from gpuscope import _frameworks
from gpuscope._command import RECORDER, Error

_PR_SET_PTRACER = 0x59616D61
_loaded: list[ctypes.CDLL] = []


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    libc.dlopen.restype = ctypes.c_void_p
    return libc


def _library() -> ctypes.CDLL:
    if not _loaded:
        try:
            _loaded.append(ctypes.CDLL(os.fspath(RECORDER)))
        except OSError as error:
            raise Error(f"{error}; install gpuscope again") from None
    return _loaded[0]


def let_read_stacks(process: int) -> None:
    """Under Yama, a child may read its parent only by this. Elsewhere the call just fails."""
    _libc().prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (process, 0, 0, 0)))


def begin_block(settings: str) -> None:
    has_finished_profiler = _frameworks.profiler_is_running() is False
    _library().gpuscope_begin_block(os.fsencode(settings), has_finished_profiler)


def end_block() -> None:
    _library().gpuscope_end_block()


def step() -> None:
    """Marks the end of a step, for a loop whose steps gpuscope does not find by itself.

    It counts within `gpuscope.profile()` and under `gpuscope profile`, and otherwise does nothing.
    """
    if _loaded or _libc().dlopen(os.fsencode(RECORDER), os.RTLD_LAZY | os.RTLD_NOLOAD):
        with contextlib.suppress(Error):
            _library().gpuscope_mark_step()
