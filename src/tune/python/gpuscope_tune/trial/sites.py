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


def is_in_method() -> bool:
    """Whether the innermost caller is the user's method of a module."""
    frame = next(callers())
    return is_users(frame) and issubclass(type(frame.f_locals.get("self")), torch().nn.Module)


def user_stack() -> list[Site]:
    """From the outermost."""
    return [site_of(frame) for frame in callers() if is_users(frame)][::-1]


def is_hydras(through: list[str]) -> bool:
    """Its instantiate() passes keywords on, though only to the outermost object that it makes."""
    ends = through[:1] + through[-1:]
    return ends == ["_call_target", "instantiate"] and through.count("instantiate_node") == 1


def calling_site(passes_on: bool = False) -> Optional[Site]:
    """The user's innermost line. `through` has the libraries' functions that lie between.

    With `passes_on`, the `__post_init__` of a dataclass of the user's does not count.
    """
    through: list[str] = []
    for frame in callers():
        if is_users(frame) and not (frame.f_code.co_name == "__post_init__" and passes_on):
            return {**site_of(frame), "through": [] if is_hydras(through) else through}
        if frame.f_code.co_name not in FORWARDERS:
            through.append(frame.f_code.co_name)
    return None


def paths_to(model: Any, value: Any) -> Iterator[str]:
    """As they would follow the name of `value`."""
    if issubclass(type(value), torch().nn.Module) and type(value).__hash__ is not None:
        for path, part in torch().nn.Module.named_modules(value):
            if part is model:
                steps = filter(None, path.split("."))
                yield "".join(f"[{x}]" if x.isdigit() else f".{x}" for x in steps)


def attributes_of(value: object) -> dict[str, Any]:
    """Without running any code of its class."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}


def members_of(name: str, value: Any) -> list[tuple[str, object]]:
    if type(value) is dict:
        entries = itertools.islice(value.items(), 32)
        return [(f"{name}[{key!r}]", x) for key, x in entries if isinstance(key, str)]
    if type(value) in (list, tuple):
        items = enumerate(itertools.islice(value, 32))
        return [(f"{name}[{at}]", x) for at, x in items]
    if issubclass(type(value), (type, ModuleType)):
        return []
    return [(f"{name}.{key}", x) for key, x in attributes_of(value).items()]


def names_of(model: Any) -> list[Site]:
    """Every name that it has in the user's frames, from the outermost."""
    names = []
    for depth, frame in enumerate([x for x in callers() if is_users(x)][::-1]):
        variables = {x: y for x, y in frame.f_locals.items() if x.isidentifier()}
        used = (x for x in frame.f_code.co_names if x in frame.f_globals and x not in variables)
        global_variables = {x: frame.f_globals[x] for x in used}
        for name, value in (variables | global_variables).items():
            for holder, held in [(name, value), *members_of(name, value)]:
                for path in paths_to(model, held):
                    facts = {"depth": depth, "is_global": name in global_variables}
                    names.append({**site_of(frame), "holder": holder, "path": path, **facts})
    return names
