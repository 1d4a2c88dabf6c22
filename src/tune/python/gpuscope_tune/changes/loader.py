"""DataLoader's workers, persistence and pinning."""

import ast
from collections.abc import Callable
from typing import Any, Optional

from gpuscope_tune.changes.change import Change
from gpuscope_tune.patching.edits import Edit
from gpuscope_tune.patching.program import Program
from gpuscope_tune.patching.source import LOOPS, Source, Unpatchable, dotted

USUAL_WORKERS = 8
MOST_WORKERS = 32

Wanted = Callable[[dict[str, Any]], dict[str, Any]]  # The arguments that a loader is to get.


def caches(program: Program, loader: dict[str, Any]) -> bool:
    """Its later epochs, which no trial reaches, are then faster than the first."""
    classes = (x for _, x in program.nodes() if isinstance(x, ast.ClassDef))
    body = (y for x in classes if x.name == loader["class"] for y in x.body)
    for method in (x for x in body if isinstance(x, ast.FunctionDef)):
        if any("cache" in ast.unparse(x) for x in method.decorator_list):
            return True
        items = (x for x in ast.walk(method) if isinstance(x, ast.Subscript))
        stores = (dotted(x.value) for x in items if isinstance(x.ctx, ast.Store))
        if method.name == "__getitem__" and any(x.startswith("self.") for x in stores):
            return True
    return False


def change_of(program: Program, name: str, title: str, wanted: Wanted) -> Optional[Change]:
    loaders = [x for x in program.survey["loaders"] if wanted(x)]

    def edits() -> list[Edit]:
        found: list[Edit] = []
        for loader in loaders:
            site, arguments = loader["site"], wanted(loader)
            if "num_workers" in arguments and not loader["workers"] and caches(program, loader):
                raise Unpatchable("its dataset keeps a cache, which each worker would fill anew")
            if program.library == "trainer" and (not site or site["through"]):
                found += program.in_library(**{f"dataloader_{x}": y for x, y in arguments.items()})
            else:
                found += program.with_keywords(site, "DataLoader", **arguments)
        return found

    if not loaders:
        return None
    share = program.share("host-stall", "transfer-bound")
    return Change(name, title, share, edits, effect="data", may_be_hidden=True)


def sets_a_variable(source: Source, node: ast.AST, variables: list[str]) -> bool:
    """Again and again, as `size = 2 * epoch` or `config.size += 1` in a loop does."""
    if isinstance(node, (ast.Global, ast.Nonlocal)):
        return bool(set(node.names) & set(variables))
    if not isinstance(getattr(node, "ctx", None), ast.Store):
        return False
    root = node
    while isinstance(root, (ast.Attribute, ast.Subscript)):
        root = root.value
    is_read = isinstance(root, ast.Name) and root.id in variables
    return is_read and any(isinstance(x, LOOPS) for x in source.ancestors(node))


def changes_dataset(program: Program, loader: dict[str, Any]) -> bool:
    """Whether it may, once the loop runs. A worker has a copy, which would not change."""
    site = loader["site"] or {}
    if "set_epoch" in loader["methods"]:  # Libraries call this too.
        return True
    for source, node in program.nodes():
        if sets_a_variable(source, node, loader["variables"]):
            return True
        if not isinstance(node, ast.Attribute) or dotted(node.value) == "self":
            continue
        is_set = isinstance(node.ctx, ast.Store) and node.attr in loader["fields"]
        is_called = getattr(source.parents[node], "func", None) is node
        if not (is_set or (is_called and node.attr in loader["methods"])):
            continue
        scope = source.scope_of(node)
        makes_loader = (
            source.path == site.get("file") and source.scope_of(source.node_at(site)) is scope
        )
        is_set_up = makes_loader and not any(isinstance(x, LOOPS) for x in source.ancestors(node))
        if not is_set_up:
            return True
    return False


def with_workers(program: Program, name: str, workers: int) -> Optional[Change]:
    def wanted(loader: dict[str, Any]) -> dict[str, Any]:
        changes = changes_dataset(program, loader)
        if changes and loader["is_stream"]:
            return {}
        # Each worker would read all of a stream, or its shards in another order.
        count = 1 if loader["is_stream"] else workers
        more = {"num_workers": count} if loader["workers"] < count else {}
        # With pinning, persistence delays the program's exit, so short epochs must call for it.
        is_worth_it = not loader["pins"] or loader["restarts"]
        persists = is_worth_it and not (changes or loader["persists"])
        return more | ({"persistent_workers": True} if persists else {})

    are_streams = all(x["is_stream"] for x in program.survey["loaders"])
    title = f"Load batches in {1 if are_streams else workers} or more workers"
    return change_of(program, name, title, wanted)


def loader_workers(program: Program) -> Optional[Change]:
    # One core stays for the loop itself.
    return with_workers(program, "loader-workers", max(1, min(USUAL_WORKERS, program.cores - 1)))


def more_loader_workers(program: Program) -> Optional[Change]:
    workers = min(MOST_WORKERS, program.cores - 2)
    change = with_workers(program, "more-loader-workers", workers)
    are_streams = all(x["is_stream"] for x in program.survey["loaders"])
    if not change or are_streams or workers < 1.5 * USUAL_WORKERS:
        return None
    # What is left of the stall with the usual number.
    change.share /= USUAL_WORKERS / max(1, *(x["workers"] for x in program.survey["loaders"]))
    change.least_share, change.may_be_hidden = 0.4, False
    change.replaces = ["loader-workers"]
    change.needs = change.replaces if loader_workers(program) else []
    return change


def pin_memory(program: Program) -> Optional[Change]:
    title = "Load batches into pinned memory"
    change = change_of(
        program, "pin-memory", title, lambda x: {} if x["pins"] else {"pin_memory": True}
    )
    if change:
        change.share = program.share("transfer-bound")
    return change
