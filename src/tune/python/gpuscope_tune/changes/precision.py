"""Narrower types for matmuls and convolutions."""

import ast
from typing import Any, Optional

from gpuscope_tune.changes.change import Change
from gpuscope_tune.patching import prelude
from gpuscope_tune.patching.edits import Edit, Keyword, Replace, wrap
from gpuscope_tune.patching.program import Program
from gpuscope_tune.patching.source import Site, Source, Unpatchable, is_named

AUTOCAST = 'with torch.autocast("cuda", dtype=torch.bfloat16):'


def is_wide(program: Program) -> bool:
    return program.survey["precision"] in ("fp32", "tf32") and program.survey["has_tf32"]


def tf32(program: Program) -> Optional[Change]:
    def edits() -> list[Edit]:
        switches = ("set_float32_matmul_precision", "allow_tf32", "fp32_precision")
        return [
            *program.without(*switches, unless=(True, "high", "medium", "tf32")),
            *program.without_library_argument("tf32", None),
            *program.at_start('torch.set_float32_matmul_precision("high")'),
        ]

    if not program.survey["has_tf32"]:
        return None
    if program.switches["matmul.tf32"] and program.switches["cudnn.tf32"]:
        return None
    title = "Multiply fp32 matrices in tf32"
    return Change("tf32", title, program.share("slow-math"), edits, effect="tf32")


def enabled_autocast(source: Source, statements: list[ast.stmt]) -> list[Edit]:
    """Of a block that the script has already, which would switch ours off."""
    blocks = (x for x in statements if isinstance(x, ast.With))
    for call in (item.context_expr for block in blocks for item in block.items):
        if isinstance(call, ast.Call) and is_named(call.func, "autocast"):
            if len(call.args) > 1 or is_named(call.func, "cuda.amp.autocast"):
                return [Replace(source, source.span(call), AUTOCAST[len("with ") : -1])]
            wanted = {"dtype": "torch.bfloat16", "enabled": "True"}
            return [Keyword(source, call, name, code) for name, code in wanted.items()]
    return []


def up_to_backward(
    program: Program, forward: list[Site], backward: list[Site]
) -> Optional[tuple[Source, list[ast.stmt]]]:
    """The statements from a model's call to the loss, in the function that calls both."""
    for one, other in zip(forward, backward):
        if one != other and one["file"] == other["file"]:
            source = program.source(one["file"])
            firsts, lasts = (source.statements_around(source.node_at(x)) for x in (one, other))
            for first, last in ((x, y) for x in firsts for y in lasts):
                block = source.block_of(first)
                if last in block and first is not last:
                    between = block[block.index(first) : block.index(last)]
                    return (source, between) if between else None
        if one != other:
            break
    return None


def autocast_around(program: Program, call: dict[str, Any], later: list[Any]) -> list[Edit]:
    if not call["stack"]:
        raise Unpatchable("a library calls the model, and not the script")
    for site in reversed(call["stack"]):
        source = program.source(site["file"])
        if edits := enabled_autocast(source, source.statements_around(source.node_at(site))):
            return [*prelude.after_torch(source, []), *edits]
    backward: list[Site] = next((x["stack"] for x in later if x["kind"] == "backward"), [])
    if found := up_to_backward(program, call["stack"], backward):
        return [*prelude.after_torch(found[0], []), wrap(*found, AUTOCAST)]
    for site in reversed(call["stack"]):
        source = program.source(site["file"])
        node = source.node_at(site)
        if statements := source.statements_around(node)[:1]:
            edits = [*prelude.after_torch(source, []), wrap(source, statements, AUTOCAST)]
            # What follows expects the type that it got before.
            is_direct = site is call["stack"][-1] and call.get("is_direct")
            is_used = isinstance(node, ast.Call) and not isinstance(source.parents[node], ast.Expr)
            if is_direct and is_used and call.get("gives_fp32"):
                end = source.span(node)[1]
                edits.append(Replace(source, (end, end), ".float()"))
            return edits
    raise Unpatchable("the model is called in no statement of its own")


def bf16(program: Program) -> Optional[Change]:
    def edits() -> list[Edit]:
        if program.library == "trainer":
            return program.in_library(bf16=True)
        if program.library == "lightning":
            return program.in_library(precision="bf16-mixed")
        calls = program.survey["calls"]
        # A model's call keeps the edit that it had first: the last ones seen have no backward.
        by_place: dict[str, list[Edit]] = {}
        for at, call in enumerate(calls):
            if call["kind"] != "backward" and str(call["stack"]) not in by_place:
                by_place[str(call["stack"])] = autocast_around(program, call, calls[at:])
        return [edit for some in by_place.values() for edit in some]

    if not is_wide(program) or not any(x["type"] == "torch.float32" for x in program.models):
        return None
    # In bf16, attention goes to cuDNN, which would make a plan for each length.
    replans = program.survey["shapes_vary"] or program.has_call("generate")
    return Change(
        "bf16",
        "Run the model under bf16 autocast",
        # After tf32, which is the smaller step.
        0.9 * program.share("slow-math") or 0.5 * program.busy_share,
        edits,
        effect="bf16",
        least_share=0.1,
        may_be_hidden=True,
        brings=["no-cudnn-attention"] if replans else [],
    )
