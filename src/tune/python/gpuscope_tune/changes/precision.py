"""Narrower types for matmuls and convolutions."""

import ast
from typing import Any, Optional

from gpuscope_tune.changes.change import Change
from gpuscope_tune.patching import prelude
from gpuscope_tune.patching.edits import Edit, Replace, wrap
from gpuscope_tune.patching.program import Program
from gpuscope_tune.patching.source import Site, Source, Unpatchable, is_named, last_line

AUTOCAST = 'with torch.autocast("cuda", dtype=torch.bfloat16):'
# An older PyTorch reuses a weight that it has cast under no_grad(), which then gets no gradient.
UNCACHED_AUTOCAST = AUTOCAST.replace("):", ", cache_enabled=False):")
IN_FP32 = """def in_fp32(outputs):
    return torch.utils._pytree.tree_map_only(
        torch.Tensor, lambda x: x.float() if x.dtype == torch.bfloat16 else x, outputs
    )"""


def is_wide(program: Program) -> bool:
    return program.survey["precision"] in ("fp32", "tf32") and program.survey["has_tf32"]


def tf32(program: Program) -> Optional[Change]:
    def edits() -> list[Edit]:
        switches = (
            "set_float32_matmul_precision",
            "matmul.allow_tf32",
            "cudnn.allow_tf32",
            "fp32_precision",
        )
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
            return [Replace(source, source.span(call), AUTOCAST[len("with ") : -1])]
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


def output_in_fp32(program: Program, call: dict[str, Any], has_loss: bool) -> list[Edit]:
    """NumPy has no bf16, and may get the output only as an epoch or the program ends."""
    if not (call["is_direct"] and call.get("gives_fp32")):
        return []
    source = program.source(call["stack"][-1]["file"])
    node = source.node_at(call["stack"][-1])
    if not isinstance(node, ast.Call) or isinstance(source.parents[node], ast.Expr):
        return []
    start, end = source.span(node)
    uses_numpy = bool(program.calls("numpy")) or program.imports("sklearn", "scipy", "matplotlib")
    if call["gives_tensor"] and (uses_numpy or not has_loss):
        return [Replace(source, (end, end), ".float()")]
    if not uses_numpy:
        return []
    around = [Replace(source, (start, start), "in_fp32("), Replace(source, (end, end), ")")]
    return [*prelude.with_helper(source, IN_FP32), *around]


def holds_inference(program: Program, source: Source, statements: list[ast.stmt]) -> bool:
    lines = range(statements[0].lineno, last_line(statements[-1]) + 1)
    calls = (x for x in program.survey["calls"] if x["kind"] != "backward" and not x["has_grad"])
    return any(y["file"] == source.path and y["line"] in lines for x in calls for y in x["stack"])


def autocast_around(program: Program, call: dict[str, Any], later: list[Any]) -> list[Edit]:
    if not call["stack"]:
        raise Unpatchable("a library calls the model, and not the script")
    backwards = (x["stack"] for x in later if x["kind"] == "backward" and call["has_grad"])
    found = up_to_backward(program, call["stack"], next(backwards, []))
    widened = output_in_fp32(program, call, has_loss=found is not None)
    sources = [(program.source(x["file"]), x) for x in reversed(call["stack"])]
    places = [(source, source.statements_around(source.node_at(x))) for source, x in sources]
    for source, statements in places:
        if edits := enabled_autocast(source, statements):
            return [*prelude.after_torch(source, []), *edits, *widened]
    found = found or next(((source, x[:1]) for source, x in places if x), None)
    if not found:
        raise Unpatchable("the model is called in no statement of its own")
    is_mixed = call["has_grad"] and holds_inference(program, *found)
    header = UNCACHED_AUTOCAST if is_mixed else AUTOCAST
    return [*prelude.after_torch(found[0], []), wrap(*found, header), *widened]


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
