"""torch.compile, with and without CUDA graphs, and the static cache that lets `generate` use it."""

from typing import Optional

from gpuscope_tune.changes.change import Change
from gpuscope_tune.patching.edits import Edit, Keyword
from gpuscope_tune.patching.models import line_for_model
from gpuscope_tune.patching.program import Program
from gpuscope_tune.patching.source import Unpatchable

MOST_MODELS = 6  # More are the layers of one model whose own call was not seen.
FUSABLE_KERNELS = ("at::native", "at6native", "softmax", "SoftMax", "batch_norm", "bn_fw", "bn_bw")
DISPATCH_S = 8e-6  # Of an eager operator's launch.
GRAPHS = "reduce-overhead"


def is_eager(program: Program) -> bool:
    survey = program.survey
    return not (survey["compiles"] or survey["replays_graphs"] or program.has_call("generate"))


def launching_share(program: Program) -> float:
    """Also where kernels hide it today, since it shows once they are faster."""
    launches_per_s = program.diagnosis["summary"]["launches_per_s"] or 0
    return max(program.share("launch-bound"), 0.5 * DISPATCH_S * launches_per_s)


def compiled(program: Program, arguments: str) -> list[Edit]:
    if len(program.models) > MOST_MODELS:
        raise Unpatchable("the script calls its layers one by one")
    # In place, so that the names in its checkpoints stay as they are, and its copies its own.
    usual = f"{{model}}.compile({arguments})"
    for_built_ins = (
        f"{{model}}._compiled_call_impl = torch.compile({{model}}.forward{arguments and ', '}"
        f"{arguments})  # As compile(), which skips torch.nn's own classes."
    )
    lines = ((x, for_built_ins if x["is_built_in"] else usual) for x in program.models)
    return [edit for model, line in lines for edit in line_for_model(program, model, line)]


def compile_models(program: Program) -> Optional[Change]:
    if not program.models or not is_eager(program):
        return None
    return Change(
        "compile",
        "Compile the model with torch.compile",
        max(program.kernel_share(*FUSABLE_KERNELS), 0.9 * launching_share(program)),
        lambda: compiled(program, ""),
        effect="rounding",
        least_share=0.2,
        compiles=True,
    )


def cuda_graphs(program: Program) -> Optional[Change]:
    def edits() -> list[Edit]:
        if is_eager(program):
            return compiled(program, f'mode="{GRAPHS}"')
        calls = program.calls("torch.compile")
        calls += [x for x in program.calls("compile") if not x[1].args and not x[1].keywords]
        return [Keyword(source, call, "mode", f'"{GRAPHS}"') for source, call in calls]

    # Each shape would need a graph of its own.
    if program.survey["replays_graphs"] or program.survey["shapes_vary"]:
        return None
    if program.has_call("generate") or not (program.models or program.survey["compiles"]):
        return None
    return Change(
        "cuda-graphs",
        "Compile the model, and replay it as CUDA graphs",
        launching_share(program),
        edits,
        effect="rounding",
        least_share=0.3,
        compiles=True,
        replaces=["compile"],
    )


def static_cache(program: Program) -> Optional[Change]:
    def edits() -> list[Edit]:
        stacks = [x["stack"] for x in program.survey["calls"] if x["kind"] == "generate"]
        sites = [stack[-1] if stack else None for stack in stacks]
        wanted = {"cache_implementation": "static"}
        return [x for site in sites for x in program.with_keywords(site, "generate", **wanted)]

    if not program.has_call("generate") or program.survey["compiles"]:
        return None
    return Change(
        "static-cache",
        "Give generate() a static cache, with which it replays each token as a CUDA graph",
        max(launching_share(program), 1 - program.busy_share),
        edits,
        effect="rounding",
        least_share=0.2,
        compiles=True,
    )
