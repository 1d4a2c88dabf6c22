"""Work of the host's that the loop can do without, and its threads."""

import ast
from typing import Optional

from gpuscope_tune.changes.change import Change
from gpuscope_tune.patching.edits import Edit, Remove
from gpuscope_tune.patching.program import Program
from gpuscope_tune.patching.source import Unpatchable

STALLS = ("host-stall", "allocation", "sync-stall")


def without_repeated(program: Program, function: str) -> list[Edit]:
    sites, edits = program.survey["clean_ups"][function], list[Edit]()
    for site in (x for x in sites if sites.count(x) > 1):
        source = program.source(site["file"])
        statement = source.parents[source.call_at(site, function)]
        edits += [Remove(source, statement)] if isinstance(statement, ast.Expr) else []
    return edits


def is_repeated(program: Program, function: str) -> bool:
    sites = program.survey["clean_ups"][function]
    return any(sites.count(x) > 1 for x in sites)


def no_empty_cache(program: Program) -> Optional[Change]:
    def edits() -> list[Edit]:
        own = without_repeated(program, "empty_cache")
        try:
            return own + program.without_library_argument("torch_empty_cache_steps", None)
        except Unpatchable:
            if not own:
                raise
            return own

    in_trainer = program.library_switches.get("torch_empty_cache_steps")
    if not in_trainer and not is_repeated(program, "empty_cache"):
        return None
    return Change(
        "no-empty-cache",
        "Do not call torch.cuda.empty_cache() in the loop",
        program.share(*STALLS),
        edits,
        least_share=0,
    )


def no_gc_collect(program: Program) -> Optional[Change]:
    if not is_repeated(program, "collect"):
        return None
    return Change(
        "no-gc-collect",
        "Do not call gc.collect() in the loop",
        # A collection takes far longer than most stalls beside it.
        1.1 * program.share(*STALLS),
        lambda: without_repeated(program, "collect"),
        least_share=0,
    )


def with_threads(program: Program, name: str, threads: int, share: float) -> Change:
    return Change(
        name,
        f"Compute on {threads} of the CPU's threads, in place of {program.switches['threads']}",
        share,
        lambda: [
            *program.without("set_num_threads", unless=()),
            *program.at_start(f"torch.set_num_threads({threads})"),
        ],
        effect="rounding",
        least_share=0.15,
        replaces=[x for x in ("cpu-threads", "one-cpu-thread") if x != name],
    )


def cpu_threads(program: Program) -> Optional[Change]:
    if program.cores / 2 <= program.switches["threads"] <= program.cores:
        return None
    return with_threads(program, "cpu-threads", program.cores, program.share("host-stall"))


def one_cpu_thread(program: Program) -> Optional[Change]:
    """Small operators lose more by waking threads than they gain."""
    if program.switches["threads"] == 1 or program.cores == 1:
        return None
    return with_threads(program, "one-cpu-thread", 1, 0.5 * program.share("host-stall"))
