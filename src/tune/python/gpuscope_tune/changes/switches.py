"""Switches that are meant for debugging."""

import ast
from typing import Optional

from gpuscope_tune.changes.change import ALWAYS, Change
from gpuscope_tune.patching import prelude
from gpuscope_tune.patching.edits import Edit, Keyword, Replace
from gpuscope_tune.patching.program import Program


def no_anomaly_detection(program: Program) -> Optional[Change]:
    def edits() -> list[Edit]:
        found = program.without("set_detect_anomaly", unless=(False,))
        for source, call in program.calls("detect_anomaly", "set_detect_anomaly"):
            if isinstance(source.parents[call], ast.withitem):
                off = Replace(source, source.span(call), "torch.autograd.set_detect_anomaly(False)")
                found += [*prelude.after_torch(source, []), off]
        return found + program.without_library_argument("detect_anomaly", False)

    if not program.switches["anomaly"]:
        return None
    return Change("no-anomaly-detection", "Switch anomaly detection off", ALWAYS, edits)


def no_determinism(program: Program) -> Optional[Change]:
    def edits() -> list[Edit]:
        return [
            *program.without(
                "use_deterministic_algorithms", "cudnn.deterministic", unless=(False,)
            ),
            *(
                Keyword(source, call, "deterministic", "False")
                for source, call in program.calls("set_seed")
                if any(x.arg == "deterministic" for x in call.keywords)
            ),
            *program.without_library_argument("deterministic", False),
            *program.without_library_argument("full_determinism", False),
        ]

    convolves = any(x["has_cudnn_layers"] for x in program.models)
    if program.switches["deterministic"] or (convolves and program.switches["cudnn.deterministic"]):
        title = "Allow kernels whose results do not repeat bit for bit"
        return Change("no-determinism", title, program.busy_share, edits, effect="rounding")
    return None


def cudnn(program: Program) -> Optional[Change]:
    if program.switches["cudnn.enabled"]:
        return None
    return Change(
        "cudnn",
        "Switch cuDNN on",
        ALWAYS,
        lambda: program.without("cudnn.enabled", unless=(True,)),
        # It convolves in tf32, where PyTorch's own kernels do not.
        effect="tf32" if program.survey["precision"] == "fp32" else "rounding",
    )
