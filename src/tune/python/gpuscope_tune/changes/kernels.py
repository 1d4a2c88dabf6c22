"""Other kernels for the same arithmetic."""

import ast
from typing import Optional

from gpuscope_tune.changes.change import Change
from gpuscope_tune.patching import prelude
from gpuscope_tune.patching.edits import Edit, Keyword, Replace
from gpuscope_tune.patching.models import line_for_model
from gpuscope_tune.patching.program import Program
from gpuscope_tune.patching.source import Unpatchable, is_literal, is_named

CONVOLUTIONS = ("conv", "fprop", "dgrad", "wgrad", "nchw", "nhwc", "Nchw", "Nhwc", "cudnn", "fft")
LAYOUTS = {4: "torch.channels_last", 5: "torch.channels_last_3d"}
FUSABLE = ("torch.optim.adam.Adam", "torch.optim.adamw.AdamW", "torch.optim.sgd.SGD")
ALL_BACKENDS = "torch.nn.attention.sdpa_kernel([{}])".format(
    ", ".join(
        f"torch.nn.attention.SDPBackend.{x}"
        for x in ("FLASH_ATTENTION", "EFFICIENT_ATTENTION", "MATH")
    )
)


def channels_last(program: Program) -> Optional[Change]:
    models = [x for x in program.models if len(x["channels_first"]) == 1]

    def edits() -> list[Edit]:
        # The Trainer saves with safetensors too, and only save_pretrained() copies for it first.
        is_saved = program.library == "trainer" and not all(x["is_pretrained"] for x in models)
        if is_saved or program.calls("save_file", "parameters_to_vector"):
            raise Unpatchable("the program saves or flattens its weights, which must be contiguous")
        calls = (
            (x, f"{{model}}.to(memory_format={LAYOUTS[x['channels_first'][0]]})") for x in models
        )
        return [
            edit
            for model, call in calls
            for edit in line_for_model(program, model, call, whole=True)
        ]

    if not models:
        return None
    share = 0.4 * program.kernel_share(*CONVOLUTIONS)
    title = "Keep convolutions' data with the channels last"
    return Change("channels-last", title, share, edits, effect="rounding", may_be_hidden=True)


def cudnn_benchmark(program: Program) -> Optional[Change]:
    is_on, shapes_vary = program.switches["cudnn.benchmark"], program.survey["shapes_vary"]
    if not any(x["has_cudnn_layers"] for x in program.models):
        return None
    if is_on:
        return Change(
            "no-cudnn-benchmark",
            "Stop cuDNN from timing its kernels anew for each shape",
            1.0 if shapes_vary else program.share("compilation"),
            lambda: [
                *program.without("cudnn.benchmark", unless=(False,)),
                *program.without_library_argument("benchmark", False),
            ],
            effect="rounding",
        )
    return Change(
        "cudnn-benchmark",
        "Let cuDNN time its kernels, and take the fastest",
        0 if shapes_vary else 0.2 * program.kernel_share(*CONVOLUTIONS),
        lambda: [
            *program.without("cudnn.benchmark", unless=(True,)),
            *program.without_library_argument("benchmark", True),
            *program.at_start("torch.backends.cudnn.benchmark = True"),
        ],
        effect="rounding",
    )


def fused_attention(program: Program) -> Optional[Change]:
    edits = program.without("enable_flash_sdp", "enable_mem_efficient_sdp", unless=(True,))
    for source, call in program.calls("sdpa_kernel", "sdp_kernel"):
        words = ast.unparse(call)
        if isinstance(source.parents[call], ast.withitem) and ("MATH" in words or "False" in words):
            edits += [
                *prelude.after_torch(source, []),
                Replace(source, source.span(call), ALL_BACKENDS),
            ]
    # Only the eager one gives its weights, which the script may ask for after its loop.
    keywords = (x for _, x in program.nodes() if isinstance(x, ast.keyword))
    needs_eager = any(
        x.arg == "output_attentions" and not is_literal(x.value, False) for x in keywords
    )
    for source, node in () if needs_eager else program.nodes():
        names = ("attn_implementation", "_attn_implementation")
        is_setting = (isinstance(node, ast.keyword) and node.arg in names) or (
            isinstance(node, ast.Assign) and is_named(node.targets[0], *names)
        )
        if is_setting and isinstance(node, (ast.keyword, ast.Assign)):
            may_be_eager = not isinstance(node.value, ast.Constant) or is_literal(
                node.value, "eager"
            )
            edits += [Replace(source, source.span(node.value), '"sdpa"')] if may_be_eager else []
    if not edits:
        return None
    title = "Allow the fused kernels for attention"
    return Change("fused-attention", title, program.busy_share, lambda: edits, effect="rounding")


def no_cudnn_attention(program: Program) -> Optional[Change]:
    operators = (x["name"] for x in program.diagnosis["ops"] or [])
    attends = any("attention" in x for x in operators) or any(
        x["has_attention"] for x in program.models
    )
    if not attends or not program.switches["sdp.cudnn"]:
        return None
    is_narrow = program.survey["precision"] in ("bf16", "fp16")
    lengths_vary = program.survey["shapes_vary"] or program.has_call("generate")
    return Change(
        "no-cudnn-attention",
        "Keep attention from cuDNN, which makes a plan for each new length",
        max(program.share("compilation"), lengths_vary * (1 - program.busy_share)) * is_narrow,
        lambda: [
            *program.without("enable_cudnn_sdp", unless=(False,)),
            *program.at_start("torch.backends.cuda.enable_cudnn_sdp(False)"),
        ],
        effect="rounding",
    )


def fused_optimizer(program: Program) -> Optional[Change]:
    unfused = [x for x in program.survey["optimizers"] if not x["fused"]]
    optimizers = [x for x in unfused if x["class"] in FUSABLE or x["foreach"] is False]

    def edits() -> list[Edit]:
        found: list[Edit] = []
        for one in optimizers:
            name = one["class"].rpartition(".")[2]
            if (
                program.library == "trainer"
                and name == "AdamW"
                and (one["site"] or {}).get("through")
            ):
                found += program.in_library(optim="adamw_torch_fused")
            elif one["class"] in FUSABLE:
                found += program.with_keywords(one["site"], name, fused=True)
                # It refuses both at once.
                if one["foreach"] is not None and isinstance(last := found[-1], Keyword):
                    found.append(Keyword(last.source, last.call, "foreach", "None"))
            else:
                found += program.with_keywords(one["site"], name, foreach=True)
        return found

    if not optimizers:
        return None
    parts = (x["step_parts"] for x in program.diagnosis["phases"] or [] if x["step_parts"])
    share = max((x["optimizer"] for x in parts), default=0.1)
    title = "Update all weights in a few fused kernels"
    return Change("fused-optimizer", title, share, edits, "rounding", 0.06, may_be_hidden=True)
