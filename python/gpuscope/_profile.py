"""`profile`, for a block of code. A `gpuscope` process watches it, and makes the report."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import os
import socket
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar, cast, overload

from gpuscope import _frameworks, _notebook, _recorder
from gpuscope._command import PROGRAM, Error, error_in
from gpuscope._diagnosis import Diagnosis, diagnosis_of, environment

Function = TypeVar("Function", bound=Callable[..., Any])

_recording = threading.Lock()


def _obstacle() -> str | None:
    """The block then runs all the same, as a script must also run under another profiler."""
    if _frameworks.profiler_is_running() or os.environ.get("CUDA_INJECTION64_PATH"):
        return "another profiler is running in this process"
    cuda = sys.modules.get("torch.cuda")
    if cuda and cuda.is_initialized() and cuda.is_current_stream_capturing():
        return "a CUDA graph is being captured"
    return None


class _Watcher:
    """src/cli/block_caller.hpp describes the talk with it."""

    def __init__(self, flags: list[str]) -> None:
        self.socket, its = socket.socketpair()
        words = ["profile", "--pid", str(os.getpid()), "--block", "--json", "--no-open", *flags]
        with its:
            self.process = subprocess.Popen(
                [PROGRAM, *words],
                env=environment(),
                stdin=its.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                # Ctrl-C is for the block, whose recording is then kept.
                start_new_session=True,
            )
        _recorder.let_read_stacks(self.process.pid)

    def await_start(self) -> dict[str, str]:
        with self.socket.makefile(encoding="utf-8") as lines:
            line = lines.readline()
        if not line:
            raise error_in(self.finish()[1])
        return cast("dict[str, str]", json.loads(line))

    def finish(self) -> tuple[str, str]:
        """Gives its two streams."""
        with self.socket, contextlib.suppress(OSError):
            line = json.dumps(_notebook.names_of_cells()) + "\n"
            self.socket.sendall(line.encode(), socket.MSG_NOSIGNAL)
        stored, text = self.process.communicate()
        if self.process.returncode < 0:
            return "", f"its watching process was ended by signal {-self.process.returncode}"
        return stored, text


class Profile:
    """What `gpuscope.profile()` returns. Each use of it replaces `diagnosis` and `folder`."""

    def __init__(self, flags: list[str], quiet: bool) -> None:
        self._flags, self._quiet = flags, quiet
        self._watcher: _Watcher | None = None
        self._process = self._unrecorded = 0
        self._diagnosis: Diagnosis | Error = Error("the block has not ended yet")
        self.folder: Path | None = None
        """It has the recording, the report and its pages."""

    @property
    def diagnosis(self) -> Diagnosis:
        if isinstance(self._diagnosis, Error):
            raise Error(*self._diagnosis.args)
        return self._diagnosis

    def __enter__(self) -> Profile:
        obstacle = _obstacle()
        if obstacle or not _recording.acquire(blocking=False):
            self._diagnosis = Error(obstacle or "gpuscope.profile() is recording already")
            warnings.warn(f"this block is not profiled, as {self._diagnosis}", stacklevel=2)
            self._unrecorded += 1
            return self
        with contextlib.ExitStack() as undo:
            undo.callback(_recording.release)
            watcher = _Watcher(self._flags)
            start = watcher.await_start()
            undo.callback(watcher.finish)
            _recorder.begin_block(start["settings"])
            undo.pop_all()
        self._watcher, self._process, self.folder = watcher, os.getpid(), Path(start["folder"])
        self._diagnosis = Error("the block has not ended yet")
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._unrecorded > 0:
            self._unrecorded -= 1
            return
        # A child that was forked within the block leaves it too.
        if self._watcher is None or self.folder is None or self._process != os.getpid():
            return
        watcher, self._watcher = self._watcher, None
        try:
            _recorder.end_block()
            stored, text = watcher.finish()
        finally:
            _recording.release()
        try:
            self._diagnosis = diagnosis_of(stored, text, self.folder) if stored else error_in(text)
            self._show(has_raised=exception is not None)
        except Exception:
            # The block's own exception comes first.
            if exception is None:
                raise

    def _show(self, has_raised: bool) -> None:
        if isinstance(self._diagnosis, Error):
            warnings.warn(f"gpuscope made no report: {self._diagnosis}", stacklevel=3)
        elif not self._quiet:
            notes = ["The block raised an exception; this is of its run until then."] * has_raised
            notes += [f"Warning: {x}." for x in self._diagnosis.warnings]
            notes += [f"Report: {self.folder}"]
            if not _notebook.display(self._diagnosis, notes):
                text = "\n".join([self._diagnosis.headline, *notes])
                encoding = sys.stderr.encoding or "utf-8"
                print(text.encode(encoding, "replace").decode(encoding), file=sys.stderr)

    def __call__(self, function: Function) -> Function:
        kinds = (
            inspect.isgeneratorfunction,
            inspect.iscoroutinefunction,
            inspect.isasyncgenfunction,
        )
        if any(is_kind(function) for is_kind in kinds):
            raise TypeError("such a function returns before its work; use `with` within it")

        @functools.wraps(function)
        def profiled(*arguments: Any, **options: Any) -> Any:
            # As when it calls itself.
            if self._watcher is not None:
                return function(*arguments, **options)
            with self:
                return function(*arguments, **options)

        vars(profiled)["run"] = self
        return cast("Function", profiled)


@overload
def profile(function: Function, /) -> Function: ...
@overload
def profile(
    *,
    out: str | os.PathLike[str] | None = None,
    shapes: bool = True,
    full: bool = False,
    source: bool = True,
    quiet: bool = False,
) -> Profile: ...
def profile(
    function: Callable[..., Any] | None = None,
    /,
    *,
    out: str | os.PathLike[str] | None = None,
    shapes: bool = True,
    full: bool = False,
    source: bool = True,
    quiet: bool = False,
) -> Any:
    """Diagnoses a `with` block, or each call of a function that it decorates.

    `out`, `shapes`, `full` and `source` are as the flags of `gpuscope profile`. With `quiet`, it
    does not print the headline.
    """
    flags = [f"--out={os.fspath(out)}"] if out is not None else []
    flags += ["--no-shapes"] * (not shapes) + ["--full"] * full + ["--no-source"] * (not source)
    run = Profile(flags, quiet)
    return run if function is None else run(function)
