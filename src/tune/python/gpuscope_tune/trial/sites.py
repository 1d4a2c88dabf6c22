"""Where in the user's own source something happens, and what a model is called there."""

import functools
import itertools
import os
import sys
import sysconfig
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any, Optional

from gpuscope_tune.trial.wrapping import torch

Site = dict[str, Any]

OURS = os.path.dirname(os.path.dirname(__file__))
# A library's frames of these names only pass a constructor's arguments on.
FORWARDERS = {"__init__", "__post_init__", "wrapper", "insert_env_defaults"}


@functools.cache
def user_file(name: str) -> Optional[str]:
    path = os.path.realpath(name)
    libraries = (OURS, sysconfig.get_path("stdlib"), os.environ["TORCHINDUCTOR_CACHE_DIR"])
    if {"site-packages", "dist-packages"} & set(path.split(os.sep)):
        return None
    if any(path.startswith(os.path.realpath(folder) + os.sep) for folder in libraries):
        return None
    return path if os.path.isfile(path) and not path.endswith((".pyc", ".so")) else None


def user_files() -> list[str]:
    modules = [x for x in list(sys.modules.values()) if issubclass(type(x), ModuleType)]
    # A lazy module would import its parts for any other look at it.
    names = (object.__getattribute__(x, "__dict__") for x in modules)
    files = (user_file(x["__file__"]) for x in names if isinstance(x.get("__file__"), str))
    return sorted(set(filter(None, files)))


def callers() -> Iterator[FrameType]:
    """From the innermost, without our own."""
    frame: Optional[FrameType] = sys._getframe()
    while frame:
        if not frame.f_code.co_filename.startswith(OURS):
            yield frame
        frame = frame.f_back


def is_users(frame: FrameType) -> bool:
    return user_file(frame.f_code.co_filename) is not None


def site_of(frame: FrameType) -> Site:
    code, end = frame.f_code, None
    # From Python 3.11 on, a call's end tells it from the others on its line.
    if positions := getattr(code, "co_positions", None):
        _, end_line, _, end_column = next(itertools.islice(positions(), frame.f_lasti // 2, None))
        end = [end_line, end_column]
    return {"file": user_file(code.co_filename), "line": frame.f_lineno, "end": end}


def user_stack() -> list[Site]:
    """From the outermost."""
    return [site_of(frame) for frame in callers() if is_users(frame)][::-1]


def calling_site() -> Optional[Site]:
    """The user's innermost line. `through` has the libraries' functions that lie between."""
    through: list[str] = []
    for frame in callers():
        if is_users(frame):
            return {**site_of(frame), "through": through}
        if frame.f_code.co_name not in FORWARDERS:
            through.append(frame.f_code.co_name)
    return None


def paths_to(model: Any, value: Any) -> Iterator[str]:
    """As they would follow the name of `value`."""
    if issubclass(type(value), torch().nn.Module):
        for path, part in value.named_modules():
            if part is model:
                steps = filter(None, path.split("."))
                yield "".join(f"[{x}]" if x.isdigit() else f".{x}" for x in steps)


def members_of(name: str, value: object) -> list[tuple[str, object]]:
    if type(value) is dict:
        items = itertools.islice(value.items(), 32)
        return [(f"{name}[{key!r}]", x) for key, x in items if isinstance(key, str)]
    if isinstance(value, (list, tuple)):
        return [(f"{name}[{at}]", x) for at, x in enumerate(value[:32])]
    if issubclass(type(value), (type, ModuleType)):
        return []
    return [(f"{name}.{key}", x) for key, x in getattr(value, "__dict__", {}).items()]


def name_of(model: Any) -> Optional[Site]:
    """The outermost frame that can name it, as that runs least often. A variable comes before an
    attribute, which may not be there yet when its frame's statement starts."""
    frames = [frame for frame in callers() if is_users(frame)][::-1]
    for is_member, frame in itertools.product((False, True), frames):
        values = [x for x in frame.f_locals.items() if x[0].isidentifier()]
        if is_member:
            values = [member for one in values for member in members_of(*one)]
        if names := [(name, path) for name, x in values for path in paths_to(model, x)]:
            holder, path = min(names, key=lambda x: len("".join(x)))
            return {**site_of(frame), "holder": holder, "path": path}
    return None
