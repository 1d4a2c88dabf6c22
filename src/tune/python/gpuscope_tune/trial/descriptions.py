"""What the changes need to know of a model, and of a dataset."""

import functools
import inspect
import sys
from typing import Any

from gpuscope_tune.trial import sites
from gpuscope_tune.trial.results import tensors_in, weights_of
from gpuscope_tune.trial.wrapping import torch


def classes_of(layer: object) -> list[str]:
    """A scripted layer has only the name of the class that it was."""
    original = getattr(layer, "original_name", "") if is_scripted(layer) else ""
    return [*(x.__name__ for x in type(layer).__mro__), original]


def is_scripted(layer: object) -> bool:
    return isinstance(layer, torch().jit.ScriptModule)


def describe_model(model: Any) -> dict[str, Any]:
    # Its copies and pickles would keep a compiled call, where those of its module do not.
    if "DistributedDataParallel" in classes_of(model):
        return describe_model(model.module)
    weights = weights_of(model)
    layers = {name for x in model.modules() for name in classes_of(x)}
    convolutions = (x for x in model.modules() if "_ConvNd" in classes_of(x))
    filters = [x for layer in convolutions for x in weights_of(layer) if x.dim() > 3]
    forward = inspect.getattr_static(type(model), "forward")
    return {
        "names": sites.names_of(model),
        "type": str(max(weights, key=lambda x: x.numel()).dtype) if weights else None,
        "is_built_in": str(getattr(forward, "__module__", "")).startswith("torch.nn."),
        "is_layer": len(list(model.modules())) == 1,
        "can_be_compiled": not is_scripted(model) and "RNNBase" not in classes_of(model),
        # As a LightningModule has. Only Module's own leaves a compiled call out of a copy.
        "has_own_state": type(model).__getstate__ is not torch().nn.Module.__getstate__,
        "is_pretrained": hasattr(type(model), "save_pretrained"),
        "has_cudnn_layers": bool({"_ConvNd", "RNNBase", "Conv1d", "Conv2d", "Conv3d"} & layers),
        "has_attention": any("Attention" in x or "Attn" in x for x in layers),
        # The channels' stride is 1 in the other layout, and in any for a filter of one pixel.
        "channels_first": sorted({x.dim() for x in filters if x.stride(1) != 1}),
    }


def is_of_users_class(value: object) -> bool:
    file = getattr(sys.modules.get(type(value).__module__), "__file__", None)
    return bool(file and sites.user_file(file))


def variables_read_by(part: object) -> set[str]:
    """The globals and enclosing variables of a user's function, or of an object's methods."""
    members = vars(type(part)).items() if is_of_users_class(part) else [("", part)]
    functions = (x for name, x in members if name != "__init__" and inspect.isfunction(x))
    return {
        name
        for x in functions
        if sites.user_file(x.__code__.co_filename)
        for name in (*x.__code__.co_freevars, *x.__globals__.keys() & x.__code__.co_names)
    }


def parts_of_collate(collate: object) -> list[object]:
    if isinstance(collate, functools.partial):
        bound = (*collate.args, *collate.keywords.values())
        return [*parts_of_collate(collate.func), *filter(is_of_users_class, bound)]
    return [collate.__self__ if inspect.ismethod(collate) else collate]


def describe_dataset(dataset: Any, collate: object) -> dict[str, Any]:
    """And the function that collates its items, of which a worker has a copy too."""
    members = sites.attributes_of(dataset)
    if "dataset" in members and not is_of_users_class(dataset):  # Such as a Subset.
        return describe_dataset(members["dataset"], collate)
    parts = [dataset, *filter(is_of_users_class, members.values()), *parts_of_collate(collate)]
    methods = {x for part in filter(is_of_users_class, parts) for x in dir(type(part))}
    methods |= {"set_epoch"} & set(dir(type(dataset)))
    tensors = [x for x in members.values() if isinstance(x, torch().Tensor)]
    tensors += tensors_in(members.get("tensors", ()))
    return {
        "class": type(dataset).__name__,
        "is_stream": isinstance(dataset, torch().utils.data.IterableDataset),
        "is_on_gpu": any(x.is_cuda for x in tensors),
        # Those by which the script could change it.
        "methods": sorted(x for x in methods if not x.startswith("_")),
        "fields": sorted({x for part in parts for x in sites.attributes_of(part)}),
        "variables": sorted({x for part in parts for x in variables_read_by(part)}),
    }
