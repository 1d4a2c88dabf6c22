"""What the first run shows of the program: its models, loaders, optimizers and switches."""

import gc
import hashlib
import os
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Optional

from gpuscope_tune.trial import sites
from gpuscope_tune.trial.clock import compilations
from gpuscope_tune.trial.results import tensors_in
from gpuscope_tune.trial.wrapping import observe, torch, when_imported, wrap

MOST_MODELS = 16
CALLS_SEEN = 64  # Of models and of backward. Later ones only cost the profile time.
LIGHTNING = ("lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer")
NARROW_TYPES = {"torch.bfloat16": "bf16", "torch.float16": "fp16"}


def switches() -> dict[str, Any]:
    cuda, cudnn = torch().backends.cuda, torch().backends.cudnn
    # PyTorch 2.9 added a second name for tf32, and refuses the first once that has been used.
    precision = getattr(cuda.matmul, "fp32_precision", None)
    convolutions = getattr(getattr(cudnn, "conv", None), "fp32_precision", None)
    return {
        "anomaly": torch().is_anomaly_enabled(),
        "deterministic": torch().are_deterministic_algorithms_enabled(),
        "cudnn.enabled": cudnn.enabled,
        "cudnn.benchmark": cudnn.benchmark,
        "cudnn.deterministic": cudnn.deterministic,
        "cudnn.tf32": convolutions == "tf32" if convolutions else cudnn.allow_tf32,
        "matmul.tf32": precision == "tf32" if precision else cuda.matmul.allow_tf32,
        "sdp.cudnn": getattr(cuda, "cudnn_sdp_enabled", bool)(),
        "threads": torch().get_num_threads(),
    }


def describe_model(model: Any) -> dict[str, Any]:
    weights = [x for x in model.parameters() if x.is_floating_point()]
    layers = {name for x in model.modules() for name in classes_of(x)}
    filters = [x.weight for x in model.modules() if "_ConvNd" in classes_of(x)]
    return {
        "name": sites.name_of(model),
        "type": str(max(weights, key=lambda x: x.numel()).dtype) if weights else None,
        "is_built_in": getattr(type(model).forward, "__module__", "").startswith("torch.nn."),
        "has_cudnn_layers": bool({"_ConvNd", "RNNBase"} & layers),
        "has_attention": any("Attention" in x or "Attn" in x for x in layers),
        # The channels' stride is 1 in the other layout, and in any for a filter of one pixel.
        "channels_first": sorted({x.dim() for x in filters if x.dim() > 3 and x.stride(1) != 1}),
    }


def classes_of(layer: object) -> list[str]:
    return [base.__name__ for base in type(layer).__mro__]


class Survey:
    def __init__(self, variables: list[str]) -> None:
        self.variables = variables
        self.script: Optional[str] = None
        self.inherited = [x for x in variables if x in os.environ]
        self.models: dict[int, dict[str, Any]] = {}
        self.calls: list[dict[str, Any]] = []  # Of models, `generate` and backward, in order.
        self.shapes: dict[int, set[str]] = {}
        self.switches: dict[str, Any] = {}
        self.autocast_types: set[str] = set()
        self.loaders: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self.used_loaders: dict[str, dict[str, Any]] = {}
        self.optimizers: list[dict[str, Any]] = []
        self.clean_ups: dict[str, list[sites.Site]] = {"empty_cache": [], "collect": []}
        self.library: Optional[dict[str, Any]] = None
        self.planned_steps: Callable[[], Any] = lambda: None
        self.replays_graphs = False

    def note_script(self) -> None:
        """Python forgets its name once it has ended, and under -m learns it late."""
        name = getattr(sys.modules["__main__"], "__file__", None)
        self.script = sites.user_file(name) if name else self.script

    def attach(self) -> None:
        data = torch().utils.data
        observe(data.DataLoader, "__init__", self.on_loader)
        observe(data.DataLoader, "__iter__", self.on_epoch)
        observe(torch().optim.Optimizer, "__init__", self.on_optimizer)
        observe(torch().autocast, "__enter__", self.on_autocast)
        observe(torch().cuda, "empty_cache", lambda: self.on_clean_up("empty_cache"))
        observe(gc, "collect", lambda *_, **__: self.on_clean_up("collect"))
        when_imported(
            "transformers.training_args",
            lambda x: observe(x.TrainingArguments, "__post_init__", self.on_training_arguments),
        )
        when_imported("transformers.trainer", lambda x: observe(x.Trainer, "train", self.on_train))
        for name in LIGHTNING:
            when_imported(name, lambda x: wrap(x.Trainer, "__init__", self.around_lightning))

    def on_model(self, number: int, model: Any, inputs: object, generates: bool) -> None:
        if number not in self.models and len(self.models) < MOST_MODELS:
            self.models[number] = describe_model(model)
        if len(self.calls) < CALLS_SEEN:
            self.switches = self.switches or switches()
            shapes = str([tuple(x.shape[1:]) for x in tensors_in(inputs)])
            self.shapes.setdefault(number, set()).add(shapes)
            kind = "generate" if generates else "forward"
            is_direct = sites.is_users(next(sites.callers()))
            self.calls.append({"kind": kind, "stack": sites.user_stack(), "is_direct": is_direct})

    def on_output(self, output: object) -> None:
        is_fp32 = getattr(output, "dtype", None) == torch().float32
        if self.calls:
            self.calls[-1].setdefault("gives_fp32", is_fp32)

    def on_backward(self) -> None:
        if len(self.calls) < CALLS_SEEN:
            self.switches = switches()
            self.calls.append({"kind": "backward", "stack": sites.user_stack()})

    def on_loader(self, loader: Any, /, *_: object, **__: object) -> None:
        self.loaders[loader] = sites.calling_site()

    def on_epoch(self, loader: Any) -> None:
        members = getattr(loader.dataset, "__dict__", {})
        tensors = [x for x in members.values() if isinstance(x, torch().Tensor)]
        tensors += tensors_in(members.get("tensors", ()))
        facts = {
            "site": self.loaders.get(loader),
            "workers": loader.num_workers,
            "pins": loader.pin_memory,
            "persists": loader.persistent_workers,
        }
        # A worker cannot read data that is on the GPU already.
        if not any(x.is_cuda for x in tensors):
            key = str(facts["site"])
            self.used_loaders[key] = {**facts, "restarts": key in self.used_loaders}

    def on_optimizer(self, optimizer: Any, /, params: object, defaults: dict[str, Any]) -> None:
        self.optimizers.append(
            {
                "site": sites.calling_site(),
                "class": f"{type(optimizer).__module__}.{type(optimizer).__name__}",
                "fused": bool(defaults.get("fused")),
                "foreach": defaults.get("foreach"),
            }
        )

    def on_autocast(self, context: Any) -> None:
        if context._enabled:
            self.autocast_types.add(str(context.fast_dtype))

    def on_clean_up(self, name: str) -> None:
        site = sites.calling_site()
        if site and not site["through"] and len(self.clean_ups[name]) < CALLS_SEEN:
            self.clean_ups[name].append(site)

    def on_training_arguments(self, arguments: Any) -> None:
        site = sites.calling_site()
        empties = getattr(arguments, "torch_empty_cache_steps", None) is not None
        self.library = self.library or {"name": "trainer", "site": site, "empties_cache": empties}

    def on_train(self, trainer: Any, /, *_: object, **__: object) -> None:
        self.planned_steps = lambda: trainer.state.max_steps

    def around_lightning(self, build: Callable[..., Any], trainer: Any, /, **options: Any) -> None:
        build(trainer, **options)
        self.library = {"name": "lightning", "site": sites.calling_site()}
        self.planned_steps = lambda: trainer.max_steps if trainer.max_steps > 0 else None

    def precision(self) -> str:
        """The coarsest in which the program computes."""
        types = self.autocast_types | {x["type"] for x in self.models.values()}
        for name, short in NARROW_TYPES.items():
            if name in types:
                return short
        convolves = any(x["has_cudnn_layers"] for x in self.models.values())
        convolves = convolves and self.switches["cudnn.enabled"]
        is_tf32 = self.switches["matmul.tf32"] or (convolves and self.switches["cudnn.tf32"])
        return "tf32" if is_tf32 else "fp32"

    def report(self) -> dict[str, Any]:
        self.switches = self.switches or switches()
        files, cuda = sorted(filter(None, {self.script, *sites.user_files()})), torch().cuda
        return {
            "python": sys.executable,
            "script": self.script,
            "files": {x: hashlib.sha256(Path(x).read_bytes()).hexdigest() for x in files},
            "variables": {x: os.environ[x] for x in self.variables if x in os.environ},
            "inherited": self.inherited,
            # From Ampere on, which has bf16 too.
            "has_tf32": cuda.is_initialized() and cuda.get_device_capability() >= (8, 0),
            "precision": self.precision(),
            "planned_steps": self.planned_steps(),
            "switches": self.switches,
            "models": list(self.models.values()),
            "calls": self.calls,
            # Two may be those of two uses, such as training and evaluation.
            "shapes_vary": any(len(x) > 2 for x in self.shapes.values()),
            "compiles": compilations() > 0,
            "replays_graphs": self.replays_graphs,
            "loaders": list(self.used_loaders.values()),
            "optimizers": self.optimizers,
            "clean_ups": self.clean_ups,
            "library": self.library,
        }
