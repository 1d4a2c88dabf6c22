"""torch.compile, with and without CUDA graphs, and the static cache that lets `generate` use it."""

import ast
from typing import Any, Optional

from gpuscope_tune.changes.change import Change
from gpuscope_tune.patching import prelude
from gpuscope_tune.patching.edits import Edit, Insert, Keyword, insert_before
from gpuscope_tune.patching.models import line_for_model
from gpuscope_tune.patching.program import Program
from gpuscope_tune.patching.source import Source, Unpatchable, is_named

MOST_MODELS = 6  # More are the layers of one model whose own call was not seen.
FUSABLE_KERNELS = ("at::native", "at6native", "softmax", "SoftMax", "batch_norm", "bn_fw", "bn_bw")
DISPATCH_S = 8e-6  # Of an eager operator's launch.
GRAPHS = "reduce-overhead"
TRACERS = ("jit.trace", "jit.trace_module", "onnx.export")
UNCOMPILE = """for _module in {}.modules():  # Tracing refuses compiled code.
    _module._compiled_call_impl = None"""
COPY_OUTPUTS = '''def copy_outputs(model):
    """A CUDA graph overwrites its outputs when it is next replayed."""
    call = model._compiled_call_impl or model._call_impl
    model._compiled_call_impl = lambda *args, **kwargs: torch.utils._pytree.tree_map_only(
        torch.Tensor, torch.clone, call(*args, **kwargs)
    )'''


def is_eager(program: Program) -> bool:
    survey = program.survey
    return not (survey["compiles"] or survey["replays_graphs"] or program.has_call("generate"))


def launching_share(program: Program) -> float:
    """Also where kernels hide it today, since it shows once they are faster."""
    launches_per_s = program.diagnosis["summary"]["launches_per_s"] or 0
    return max(program.share("launch-bound"), 0.5 * DISPATCH_S * launches_per_s)


def methods_that_call_layers(program: Program) -> list[tuple[Source, ast.FunctionDef]]:
    """Of a model whose own call was not seen, as with `training_step` or `model.forward(x)`."""
    models, calls = program.models, program.survey["calls"]
    are_layers = len(models) > MOST_MODELS or sum(x["is_layer"] for x in models) > 1
    forwards = [x for x in calls if x["kind"] == "forward" and x["has_grad"]]
    if not (
        are_layers and program.has_call("backward") and all(x["is_in_method"] for x in forwards)
    ):
        return []
    sites = [(program.source(x["stack"][-1]["file"]), x["stack"][-1]) for x in forwards]
    scopes = dict.fromkeys((source, source.scope_of(source.node_at(x))) for source, x in sites)
    return [(source, x) for source, x in scopes if isinstance(x, ast.FunctionDef)]


def eager_exports(program: Program) -> list[Edit]:
    """Tracing refuses compiled code, and comes after the steps that a trial sees."""
    edits: list[Edit] = []
    for source, call in program.calls(*TRACERS):
        model = next(iter(call.args), None)
        while isinstance(model, ast.Call) and isinstance(model.func, ast.Attribute):
            model = model.func.value if model.func.attr in ("cpu", "eval", "to") else None
        functions = {x.name for x in source.nodes if isinstance(x, ast.FunctionDef)}
        statements = source.statements_around(call)
        if not (statements and isinstance(model, (ast.Name, ast.Attribute))) or is_named(
            model, *functions
        ):
            raise Unpatchable(f"the tracing at {source.place(call.lineno)} refuses compiled code")
        edits.append(insert_before(source, statements[0], UNCOMPILE.format(ast.unparse(model))))
    return edits


def compiled_methods(program: Program) -> list[Edit]:
    edits: list[Edit] = []
    for source, method in methods_that_call_layers(program):
        edits += prelude.after_torch(source, [])
        edits.append(Insert(source, method.lineno, "@torch.compile", like=method.lineno))
    if edits and program.calls(*TRACERS, "jit.script", "to_torchscript", "to_onnx"):
        raise Unpatchable("the script exports its model, which refuses compiled methods")
    return edits


def refuse_copies(program: Program, model: dict[str, Any]) -> None:
    names = {(x["holder"] + x["path"]).rpartition(".")[2] for x in model["names"]}
    for source, call in program.calls("deepcopy", "torch.save", "pickle.dump"):
        if call.args and is_named(call.args[0], "self", "pl_module", *names):
            place = source.place(call.lineno)
            raise Unpatchable(f"the copy at {place} would keep the original's compiled call")


def compilable(program: Program) -> list[dict[str, Any]]:
    if len(program.models) > MOST_MODELS:
        raise Unpatchable("the script calls its layers one by one")
    models = [x for x in program.models if x["can_be_compiled"]]
    if not models:
        raise Unpatchable("torch.compile takes neither TorchScript nor a recurrent layer")
    for model in (x for x in models if x["has_own_state"]):
        refuse_copies(program, model)
    return [x for x in models if x["names"]] or models


def compiled(program: Program, arguments: str) -> list[Edit]:
    # In place, so that the names in its checkpoints stay as they are, and its copies its own.
    usual = f"{{model}}.compile({arguments})"
    for_built_ins = (
        f"{{model}}._compiled_call_impl = torch.compile({{model}}.forward{arguments and ', '}"
        f"{arguments})  # As compile(), which skips torch.nn's own classes."
    )
    lines = ((x, for_built_ins if x["is_built_in"] else usual) for x in compilable(program))
    edits = [edit for model, line in lines for edit in line_for_model(program, model, line)]
    return [*edits, *eager_exports(program)]


def copied_outputs(program: Program) -> list[Edit]:
    """For a program that keeps outputs, or may do so in an evaluation that no trial reaches."""
    evaluates = program.library or program.calls("eval", "no_grad", "inference_mode")
    if not (program.survey["keeps_outputs"] or (evaluates and program.has_call("backward"))):
        return []
    if not program.models:
        raise Unpatchable("a CUDA graph would overwrite outputs that the script may keep")
    line = "copy_outputs({model})"
    return [
        y
        for x in compilable(program)
        for y in line_for_model(program, x, line, helper=COPY_OUTPUTS)
    ]


def compile_models(program: Program) -> Optional[Change]:
    if not program.models or not is_eager(program):
        return None
    return Change(
        "compile",
        "Compile the model with torch.compile",
        max(program.kernel_share(*FUSABLE_KERNELS), 0.9 * launching_share(program)),
        lambda: compiled_methods(program) or compiled(program, ""),
        effect="rounding",
        least_share=0.2,
        compiles=True,
    )


def cuda_graphs(program: Program) -> Optional[Change]:
    def edits() -> list[Edit]:
        if methods_that_call_layers(program):
            raise Unpatchable("the script calls its layers one by one")
        if is_eager(program):
            return [*compiled(program, f'mode="{GRAPHS}"'), *copied_outputs(program)]
        calls = program.calls("torch.compile")
        calls += [x for x in program.calls("compile") if not x[1].args and not x[1].keywords]
        modes: list[Edit] = [Keyword(source, call, "mode", f'"{GRAPHS}"') for source, call in calls]
        return modes and [*modes, *copied_outputs(program)]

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
