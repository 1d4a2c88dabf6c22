"""What the first run shows of the program: its models, loaders, optimizers and switches."""

import gc
import hashlib
import os
import sys
import weakref
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, Optional

from gpuscope_tune.trial import sites
from gpuscope_tune.trial.clock import compilations
from gpuscope_tune.trial.descriptions import describe_dataset, describe_model
from gpuscope_tune.trial.results import plain_tensors_in
from gpuscope_tune.trial.trainers import Trainers
from gpuscope_tune.trial.wrapping import guarded, observe, torch

MOST_MODELS = 16
CALLS_SEEN = 64  # Of models and of backward. Later ones only cost the profile time.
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


class Survey:
    def __init__(self, variables: list[str]) -> None:
        self.variables = variables
        self.script: Optional[str] = None
        self.inherited = [x for x in variables if x in os.environ]
        self.models: dict[int, dict[str, Any]] = {}
        self.calls: list[dict[str, Any]] = []  # Of models, `generate` and backward, in order.
        self.call: Optional[dict[str, Any]] = None  # The one that runs, if it is among those.
        self.uses: Counter[int] = Counter()  # Of models. A call of `generate` is a loop itself.
        self.places: Counter[tuple[int, str]] = Counter()
        self.repeated: set[int] = set()
        self.counts: Counter[str] = Counter()
        self.shapes: defaultdict[tuple[int, bool], set[str]] = defaultdict(set)
        self.sample_shapes: defaultdict[int, set[str]] = defaultdict(set)
        self.outputs: defaultdict[str, list[list[Any]]] = defaultdict(list)
        self.has_kept_outputs = False
        self.switches: dict[str, Any] = {}
        self.autocast_types: set[str] = set()
        self.loaders: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self.sites_by_dataset: dict[int, sites.Site] = {}
        self.used_loaders: dict[str, dict[str, Any]] = {}
        self.optimizers: list[dict[str, Any]] = []
        self.clean_ups: dict[str, list[sites.Site]] = {"empty_cache": [], "collect": []}
        self.trainers = Trainers()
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
        self.trainers.attach()

    def has_room_for(self, kind: str) -> bool:
        """Each kind has its own, since a long evaluation may come before the training."""
        self.counts[kind] += 1
        return self.counts[kind] <= CALLS_SEEN

    @guarded
    def on_model(self, number: int, model: Any, inputs: object, generates: bool) -> None:
        if number not in self.models and len(self.models) < MOST_MODELS:
            self.models[number] = describe_model(model)
        self.uses[number] += 2 if generates else 1
        has_grad, self.call = torch().is_grad_enabled(), None
        if self.has_room_for("training" if has_grad else "inference"):
            self.switches = self.switches or switches()
            shapes = [tuple(x.shape) for x in plain_tensors_in(inputs)]
            self.shapes[number, has_grad].add(str(shapes))
            self.sample_shapes[number].add(str([x[1:] for x in shapes]))
            self.call = {
                "kind": "generate" if generates else "forward",
                "stack": sites.user_stack(),
                "is_direct": sites.is_users(next(sites.callers())),
                "is_in_method": sites.is_in_method(),
                "has_grad": has_grad,
            }
            self.calls.append(self.call)
            place = number, str(self.call["stack"])
            self.places[place] += 1
            # Its first call may have been from elsewhere, only to learn a shape.
            if self.places[place] == 2 and number in self.models and number not in self.repeated:
                self.models[number] = describe_model(model)
                self.repeated.add(number)

    @guarded
    def on_output(self, output: object) -> None:
        if self.call is None:
            return
        tensors = plain_tensors_in(output)
        self.call["gives_fp32"] = any(x.dtype == torch().float32 for x in tensors)
        self.call["gives_tensor"] = isinstance(output, torch().Tensor)
        outputs = self.outputs[str(self.call["stack"])]
        # The loop's variable still holds the one before this.
        self.has_kept_outputs |= any(x() is not None for one in outputs[-2:-1] for x in one)
        outputs.append([weakref.ref(x.untyped_storage()) for x in tensors])

    def on_backward(self) -> None:
        if self.has_room_for("backward"):
            self.switches = switches()
            self.calls.append({"kind": "backward", "stack": sites.user_stack()})

    def on_loader(self, loader: Any, /, dataset: object, *_: object, **__: object) -> None:
        site = sites.calling_site()
        if not site or site["through"]:
            # Accelerate and Lightning make their own from the script's, with its arguments.
            site = self.sites_by_dataset.get(id(dataset), site)
        else:
            self.sites_by_dataset[id(dataset)] = site
        self.loaders[loader] = site

    def on_epoch(self, loader: Any) -> None:
        facts = {
            "site": self.loaders.get(loader),
            "workers": loader.num_workers,
            "pins": loader.pin_memory,
            "persists": loader.persistent_workers,
            **describe_dataset(loader.dataset, loader.collate_fn),
        }
        # A worker cannot read data that is on the GPU already.
        if not facts["is_on_gpu"]:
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

    def repeated_calls(self) -> list[dict[str, Any]]:
        counts = Counter(str(x["stack"]) for x in self.calls)
        return [
            x for x in self.calls if x["kind"] != "forward" or counts[str(x["stack"])] > 1
        ] or self.calls

    def shapes_vary(self) -> bool:
        # Two may be those of two uses, such as training and evaluation. The first dimension also
        # differs in an epoch's last batch, and in every batch of graphs or of sequences.
        return any(len(x) > 2 for x in self.sample_shapes.values()) or any(
            len(x) > 6 for x in self.shapes.values()
        )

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
            "planned_steps": self.trainers.planned_steps(),
            "switches": self.switches,
            "models": [x for number, x in self.models.items() if self.uses[number] > 1],
            "calls": self.repeated_calls(),
            "shapes_vary": self.shapes_vary(),
            "keeps_outputs": self.has_kept_outputs,
            "compiles": compilations() > 0,
            "replays_graphs": self.replays_graphs,
            "loaders": list(self.used_loaders.values()),
            "optimizers": self.optimizers,
            "clean_ups": self.clean_ups,
            "library": self.trainers.library,
        }
