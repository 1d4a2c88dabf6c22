"""As much of PyTorch as `gpuscope tune` attaches to, on the fake driver.

Time passes only by `work()`, so speedups are exact on any machine. Under the recorder it also
passes in earnest, for the diagnosis to have something to go by.
"""

import atexit
import os
import random
import sys
import time
from types import ModuleType, SimpleNamespace

import fake_cuda

fake = SimpleNamespace(
    now_s=0.0, has_tf32=False, is_anomalous=False, hooks=[], has_grad=True, task=-1
)
time.perf_counter = lambda: fake.now_s
atexit.register(lambda: print(f"took {fake.now_s:.3f} s"))
fake_cuda.start()
float32, strided = "torch.float32", "torch.strided"


def work(seconds, kernel=None):
    """Of the GPU, or with no kernel of the host."""
    fake.now_s += seconds
    if "CUDA_INJECTION64_PATH" in os.environ and kernel:
        fake_cuda.launch(kernel, round(1e6 * seconds))
        fake_cuda.wait()
    elif "CUDA_INJECTION64_PATH" in os.environ:
        time.sleep(seconds)


class Tensor:
    device, dtype, is_cuda = "cuda", float32, True
    layout, is_nested, is_meta = strided, False, False

    def __init__(self, values):
        self.values = list(values)
        self.shape = (len(self.values),)

    @property
    def data(self):
        return self

    def mul_(self, other):
        self.values = [x * y for x, y in zip(self.values, other.values)]

    def uniform_(self, low, high, generator):
        return Tensor(generator.uniform(low, high) for _ in self.values)

    def backward(self):
        autograd.backward(self)

    def numel(self):
        return len(self.values)

    def tolist(self):
        return self.values

    def detach(self):
        return self

    def untyped_storage(self):
        return self

    def is_complex(self):
        return False

    def is_floating_point(self):
        return True


class Generator(random.Random):
    def manual_seed(self, seed):
        self.seed(seed)
        return self

    def get_state(self):
        return Tensor(self.getstate())

    def set_state(self, state):
        self.setstate(tuple(state.values))


class Module:
    """It multiplies by its weights, in a matmul of 8 ms that tf32 makes four times as fast."""

    def __init__(self):
        self.weight = Tensor(default_generator.uniform(1, 2) for _ in range(8))

    def _call_impl(self, inputs):
        return self.forward(inputs)

    def forward(self, inputs):
        work(0.002 if fake.has_tf32 else 0.008, b"ampere_sgemm_128x64_nn")
        error = 1.0002 if fake.has_tf32 else 1
        return Tensor(x * y * error for x, y in zip(inputs.values, self.weight.values))

    def __call__(self, inputs):
        return vars(self).get("_compiled_call_impl", self._call_impl)(inputs)

    def __getstate__(self):
        return {"weight": self.weight}

    def parameters(self):
        yield self.weight

    def named_parameters(self):
        hash(self)
        yield "weight", self.weight

    def modules(self):
        yield self

    def named_modules(self):
        yield "", self


class Optimizer:
    def __init__(self, params, defaults):
        self.params = list(params)

    def step(self):
        for weight in self.params:
            weight.mul_(Tensor([0.99] * weight.numel()))
        for hook in fake.hooks:
            hook(self, (), {})


class Event:
    def __init__(self, enable_timing):
        self.at_s = None

    def record(self, stream):
        self.at_s = fake.now_s

    def query(self):
        return True

    def elapsed_time(self, later):
        return 1e3 * (later.at_s - self.at_s)


class Unused:
    """For what is wrapped, and no program here calls."""

    __iter__ = __next__ = __enter__ = fetch = replay = lambda self: None


class DataLoader:
    """Its batches are its dataset's items."""

    num_workers, pin_memory, persistent_workers = 0, False, False

    def __init__(self, dataset, collate_fn=None):
        self.dataset, self.collate_fn = dataset, collate_fn

    def __iter__(self):
        return LoaderIterator(self.dataset)


class LoaderIterator:
    def __init__(self, dataset):
        self.items, self._num_yielded = iter(dataset), 0

    def __next__(self):
        self._num_yielded += 1
        return next(self.items)


def unused():
    return type("Unused", (Unused,), {})


def module(name, **contents):
    made = sys.modules[f"torch.{name}"] = ModuleType(f"torch.{name}")
    vars(made).update(contents)
    return made


def returning(value):
    return lambda *_: value


def backward(tensors):
    work(0.03 if fake.is_anomalous else 0)


def set_float32_matmul_precision(precision):
    fake.has_tf32 = backends.cuda.matmul.allow_tf32 = precision != "highest"


def set_detect_anomaly(is_on):
    fake.is_anomalous = is_on


def is_grad_enabled():
    return fake.has_grad


def is_anomaly_enabled():
    return fake.is_anomalous


def take(tensor, indices):
    return Tensor(tensor.values[x] for x in indices)


def arange(*bounds, device):
    return range(*bounds)


def empty(shape, **_):
    return Tensor([0] * shape[0])


def rand(count):
    return Tensor(default_generator.random() for _ in range(count))


default_generator = Generator()
manual_seed = default_generator.manual_seed
are_deterministic_algorithms_enabled = returning(False)
get_num_threads = returning(1)
set_num_threads = returning(None)
autocast = unused()
nn = module("nn", Module=Module, parameter=SimpleNamespace(is_lazy=returning(False)))
jit = SimpleNamespace(is_tracing=returning(False), ScriptModule=unused())
autograd = module("autograd", backward=backward, set_detect_anomaly=set_detect_anomaly)
optim = module("optim", Optimizer=Optimizer)
module("optim.optimizer", register_optimizer_step_post_hook=fake.hooks.append)
compiler = SimpleNamespace(is_compiling=returning(False))
distributed = SimpleNamespace(is_available=returning(False))
_C = SimpleNamespace(_current_graph_task_id=lambda: fake.task)
backends = SimpleNamespace(
    cuda=SimpleNamespace(matmul=SimpleNamespace(allow_tf32=False)),
    cudnn=SimpleNamespace(enabled=True, benchmark=False, deterministic=False, allow_tf32=True),
)
utils = SimpleNamespace(
    data=SimpleNamespace(
        DataLoader=DataLoader,
        IterableDataset=unused(),
        dataloader=SimpleNamespace(_BaseDataLoaderIter=LoaderIterator),
        RandomSampler=unused(),
        get_worker_info=returning(None),
        _utils=SimpleNamespace(
            fetch=SimpleNamespace(_MapDatasetFetcher=unused(), _IterableDatasetFetcher=unused())
        ),
    )
)
cuda = SimpleNamespace(
    Event=Event,
    CUDAGraph=unused(),
    default_generators=[Generator()],
    is_initialized=returning(True),
    is_current_stream_capturing=returning(False),
    current_device=returning(0),
    current_stream=returning(None),
    synchronize=returning(None),
    max_memory_allocated=returning(1 << 30),
    get_device_capability=returning((9, 0)),
    empty_cache=lambda: work(0.008),
)
