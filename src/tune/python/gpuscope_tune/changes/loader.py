"""DataLoader's workers, persistence and pinning."""

from collections.abc import Callable
from typing import Any, Optional

from gpuscope_tune.changes.change import Change
from gpuscope_tune.patching.edits import Edit
from gpuscope_tune.patching.program import Program

USUAL_WORKERS = 8
MOST_WORKERS = 32

Wanted = Callable[[dict[str, Any]], dict[str, Any]]  # The arguments that a loader is to get.


def change_of(program: Program, name: str, title: str, wanted: Wanted) -> Optional[Change]:
    loaders = [x for x in program.survey["loaders"] if wanted(x)]

    def edits() -> list[Edit]:
        found: list[Edit] = []
        for loader in loaders:
            site, arguments = loader["site"], wanted(loader)
            if program.library == "trainer" and (not site or site["through"]):
                found += program.in_library(**{f"dataloader_{x}": y for x, y in arguments.items()})
            else:
                found += program.with_keywords(site, "DataLoader", **arguments)
        return found

    if not loaders:
        return None
    share = program.share("host-stall", "transfer-bound")
    return Change(name, title, share, edits, effect="data", may_be_hidden=True)


def with_workers(program: Program, name: str, workers: int) -> Optional[Change]:
    def wanted(loader: dict[str, Any]) -> dict[str, Any]:
        # With pinning, persistence delays the program's exit, so short epochs must call for it.
        is_worth_it = not loader["pins"] or loader["restarts"]
        more = {"num_workers": workers} if loader["workers"] < workers else {}
        return more | (
            {"persistent_workers": True} if is_worth_it and not loader["persists"] else {}
        )

    return change_of(program, name, f"Load batches in {workers} or more workers", wanted)


def loader_workers(program: Program) -> Optional[Change]:
    # One core stays for the loop itself.
    return with_workers(program, "loader-workers", max(1, min(USUAL_WORKERS, program.cores - 1)))


def more_loader_workers(program: Program) -> Optional[Change]:
    workers = min(MOST_WORKERS, program.cores - 2)
    change = with_workers(program, "more-loader-workers", workers)
    if not change or workers < 1.5 * USUAL_WORKERS:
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
