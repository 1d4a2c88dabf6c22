"""The changes to a PyTorch program. A new one is a function, and its name in the list here."""

from gpuscope_tune.changes import compiling, host, kernels, loader, precision, switches
from gpuscope_tune.changes.change import Change, Trigger
from gpuscope_tune.patching.program import Program
from gpuscope_tune.patching.source import Unpatchable

# Their edits are made in this order, so a model is converted before it is compiled.
TRIGGERS: list[Trigger] = [
    switches.no_anomaly_detection,
    switches.no_determinism,
    switches.cudnn,
    precision.tf32,
    precision.bf16,
    kernels.channels_last,
    kernels.cudnn_benchmark,
    kernels.fused_attention,
    kernels.no_cudnn_attention,
    kernels.fused_optimizer,
    loader.loader_workers,
    loader.more_loader_workers,
    loader.pin_memory,
    host.no_empty_cache,
    host.no_gc_collect,
    host.cpu_threads,
    host.one_cpu_thread,
    compiling.compile_models,
    compiling.cuda_graphs,
    compiling.static_cache,
]


def propose(program: Program) -> list[Change]:
    changes = list(filter(None, (trigger(program) for trigger in TRIGGERS)))
    for change in changes:
        try:
            change.edits = change.make_edits()
            if not change.edits:
                raise Unpatchable("no line that sets it was found in the script")
        except Unpatchable as error:
            change.obstacle = str(error)
    return changes
