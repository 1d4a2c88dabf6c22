"""DataLoader's workers, pinning and persistence."""

from typing import Any, Optional

from gpuscope_tune.changes.change import Change
from gpuscope_tune.patching.edits import Edit
from gpuscope_tune.patching.program import Program

USUAL_WORKERS = 8
MOST_WORKERS = 32


def with_workers(program: Program, loaders: list[Any], workers: int) -> list[Edit]:
    edits: list[Edit] = []
    for loader in loaders:
        wanted = {"num_workers": workers} if loader["workers"] < workers else {}
        wanted |= {} if loader["pins"] else {"pin_memory": True}
        wanted |= {} if loader["persists"] else {"persistent_workers": True}
        if program.library == "trainer" and (loader["site"] or {"through": True})["through"]:
            edits += program.in_library(**{f"dataloader_{x}": y for x, y in wanted.items()})
        elif wanted:
            edits += program.with_keywords(loader["site"], "DataLoader", **wanted)
    return edits


def change_to(program: Program, name: str, workers: int) -> Optional[Change]:
    loaders = program.survey["loaders"]
    if all(x["workers"] >= workers and x["pins"] and x["persists"] for x in loaders):
        return None
    return Change(
        name,
        f"Load batches in {max(workers, *(x['workers'] for x in loaders))} workers that persist, "
        "into pinned memory",
        program.share("host-stall", "transfer-bound"),
        lambda: with_workers(program, loaders, workers),
        effect="data",
        may_be_hidden=True,
    )


def loader_workers(program: Program) -> Optional[Change]:
    # One core stays for the loop itself.
    return change_to(program, "loader-workers", max(1, min(USUAL_WORKERS, program.cores - 1)))


def more_loader_workers(program: Program) -> Optional[Change]:
    workers = min(MOST_WORKERS, program.cores - 2)
    change = change_to(program, "more-loader-workers", workers)
    if not change or workers < 1.5 * USUAL_WORKERS:
        return None
    # What is left of the stall with the usual number.
    change.share /= USUAL_WORKERS / max(1, *(x["workers"] for x in program.survey["loaders"]))
    change.least_share, change.may_be_hidden = 0.4, False
    change.replaces = ["loader-workers"]
    change.needs = change.replaces if loader_workers(program) else []
    return change
