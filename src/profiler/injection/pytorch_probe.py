"""Records PyTorch's operators, within the profiled program and on a thread of the recorder's.

It changes nothing that Dynamo guards, imports no part of PyTorch, and reads the program's objects
only through their `__dict__`, so that none of the program's code runs.
"""

import bisect
import contextlib
import functools
import gc
import itertools
import json
import linecache
import os
import re
import sys
import time
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Optional

# The recorder gives these. pytorch_probe.cpp says what they do.
give_way: Callable[[], None] = globals()["give_way"]
release_records: Callable[[], None] = globals()["release_records"]
quietly: Callable[[Callable[[], Any]], Any] = globals()["quietly"]
instances_among: Callable[[Any, list[type]], list[Any]] = globals()["instances_among"]

LAST_KNOWN_RELEASE = (2, 11)  # Whose callbacks in C++ are as view_stacks.cpp has them.
CLOCK = "gpuscope::clock"
CLOCK_READINGS = 16
NO_INPUTS = "([], [], [], [])"
MODULE = "nn.Module: "
# Of "FILE FUNCTION". The rest of compile_fx.py also runs CUDA graphs.
COMPILERS = re.compile(
    r"/_dynamo/convert_frame\.py |/_inductor/compile_fx\.py _?compile_fx"
    r"|/_inductor/runtime/benchmarking\.py |/triton/testing\.py |/triton/compiler/compiler\.py "
)
# These may be within an operator that set a compiler going.
COMPILED_CALLS = re.compile(r" _engine_run_backward$|/_aot_autograd/runtime_wrappers\.py ")
LONGEST_FIRST_CALL_S = 3  # After its compiler's end.
FX_FRAME = re.compile(r'File "(.+)", line (\d+), in (.+)\n(?: {4}(.*))?')
# Their scalars are operands, such as a token or a label.
TAKES_DATA = re.compile(
    r"fill|full|scalar_tensor|clamp|bitwise|_foreach_"
    r"|::(eq|ne|[lg][te]|add|r?sub|mul|div|floor_divide|remainder|fmod|where|isin|arange)_?$"
    r"|::(pow|threshold|scatter)_?$"
)

# Performance switches. No other value of the program's is read.
SWITCHES = {
    "anomaly": "is_anomaly_enabled",
    "cudnn.enabled": "_get_cudnn_enabled",
    "cudnn.benchmark": "_get_cudnn_benchmark",
    "cudnn.deterministic": "_get_cudnn_deterministic",
    "deterministic": "_get_deterministic_algorithms",
    "sdp.flash": "_get_flash_sdp_enabled",
    "sdp.efficient": "_get_mem_efficient_sdp_enabled",
    "sdp.cudnn": "_get_cudnn_sdp_enabled",
}
FIELDS = {
    ("torch.utils.data", "DataLoader"): "batch_size num_workers pin_memory persistent_workers",
    ("transformers.training_args", "TrainingArguments"): "logging_nan_inf_filter",
}


class Refusal(Exception):
    """Its text completes a warning."""


class Window:
    def __init__(self) -> None:
        self.is_open = False
        self.has_records = False  # From the profiler's start to its end, which follows the pause.
        self.is_inherited = False
        self.has_wrapped = False
        self.has_wrapped_profiler = False
        self.is_checked = False
        self.compiled_at_s: Optional[float] = None  # Of a call that may not have returned.
        self.clock_ns: list[int] = []
        self.toggle: Any = None
        self.disable: Any = None


window = Window()


def instances_of(classes: Iterable[type]) -> list[Any]:
    wanted, todo = [], list(classes)
    while todo:
        wanted.append(one := todo.pop())
        todo += type.__subclasses__(one)
    return instances_among(gc.get_objects, wanted)


def own(value: object) -> dict[str, Any]:
    fields: dict[str, Any] = object.__getattribute__(value, "__dict__")
    return fields


def loaded(module: str, name: str) -> Any:
    return own(sys.modules[module]).get(name) if module in sys.modules else None


def is_running(functions: re.Pattern[str]) -> bool:
    for frame in sys._current_frames().values():
        at: Optional[types.FrameType] = frame
        while at:
            if functions.search(f"{at.f_code.co_filename} {at.f_code.co_name}"):
                return True
            at = at.f_back
    return False


def precede(module: Any, name: str, wait: Callable[[], None]) -> None:
    """Has `wait` see to it that PyTorch holds no records of ours as that function is called."""
    function = getattr(module, name, None)
    if function is None:
        return

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        wait()
        if window.is_inherited:
            discard()
        return function(*arguments, **keywords)

    setattr(module, name, call)


def is_profiler_warming_up(profiler: Any) -> bool:
    """No flag shows that, and a search of all objects is slow, so it needs a reason."""
    has_made_one = getattr(getattr(profiler, "KinetoStepTracker", None), "_step_dict", True)
    if not has_made_one and not is_running(re.compile(r"/autograd/profiler\.py ")):
        return False
    # What is frozen cannot be found.
    return gc.get_freeze_count() > 0 or any(
        own(x).get("entered") and own(x).get("kineto_results") is None
        for x in instances_of([profiler.profile])
    )


def wrap_profiler(_: str) -> str:
    """A process has one profiler at a time, and the program's comes first."""
    if not loaded("torch.autograd.profiler", "profile"):
        return "absent"  # PyTorch is still being imported.
    if not window.has_wrapped_profiler:
        window.has_wrapped_profiler = True
        profiler = sys.modules["torch.autograd.profiler"]
        precede(profiler, "_prepare_profiler", give_way)
        precede(profiler, "_enable_profiler", give_way)
    return "wrapped"


def make_way_for_program(torch: Any) -> None:
    """For all that a window would hinder."""
    wrap_profiler("")
    precede(sys.modules.get("torch.autograd.profiler_legacy"), "_enable_profiler_legacy", give_way)
    # The records refer weakly to each tensor, and this raises an error for such a tensor.
    precede(torch._C, "_swap_tensor_impl", release_records)


def begin() -> None:
    """Of another recording, before which the program may have started its profiler."""
    window.is_checked = False


def check(occasion: str) -> str:
    torch = sys.modules["torch"]
    if not loaded("torch.cuda", "_initialized"):
        return "unused"
    # A compiler calls operators by the hundred thousand, and none is the program's.
    if is_running(COMPILERS):
        window.compiled_at_s = time.monotonic() if window.has_records else None
        return "busy"
    # The operator has to end before the next window begins, or that would be the last. A graph is
    # captured only in a later call, and cannot wait.
    if window.compiled_at_s is not None:
        is_recent = time.monotonic() - window.compiled_at_s < LONGEST_FIRST_CALL_S
        if is_recent and occasion != "capture" and is_running(COMPILED_CALLS):
            return "busy"
        window.compiled_at_s = None
    if not window.has_wrapped:
        window.has_wrapped = True
        make_way_for_program(torch)
        os.register_at_fork(after_in_child=stop_in_child)
    if not window.is_checked:
        window.is_checked, profiler = True, torch.autograd.profiler
        if is_profiler_warming_up(profiler) or profiler._is_profiler_enabled:
            raise Refusal("the program runs PyTorch's profiler itself")
    return "ready"


def read_clock(torch: Any) -> None:
    for _ in range(CLOCK_READINGS):
        with torch._C._profiler._RecordFunctionFast(CLOCK):
            window.clock_ns.append(time.time_ns())


def start(_: str) -> str:
    torch = sys.modules["torch"]
    api = torch._C._profiler
    try:
        options = api._ExperimentalConfig(profile_all_threads=True)
        config = api.ProfilerConfig(api.ProfilerState.KINETO, True, *[False] * 4, options)
        # What could not be ended must not begin.
        window.toggle = torch._C._autograd._toggle_collection_dynamic
        window.disable = torch._C._autograd._disable_profiler
    except (AttributeError, TypeError):
        raise Refusal(f"gpuscope cannot read those of PyTorch {torch.__version__}") from None
    host = {api.ProfilerActivity.CPU}
    quietly(lambda: torch._C._autograd._prepare_profiler(config, host))
    # Before it is so, since the program may fork in between.
    window.is_open, window.has_records, window.clock_ns = True, True, []
    quietly(lambda: torch._C._autograd._enable_profiler(config, host))
    read_clock(torch)
    release = tuple(map(int, re.findall(r"\d+", str(torch.__version__))[:2]))
    return "known" if release <= LAST_KNOWN_RELEASE else "later"


def pause(_: str) -> str:
    if window.is_open:
        host = {sys.modules["torch"]._C._profiler.ProfilerActivity.CPU}
        quietly(lambda: window.toggle(False, host))
        window.is_open = False
    return ""


def take_records() -> Any:
    window.is_open = window.has_records = False
    return quietly(window.disable)


def discard() -> None:
    """Leaves PyTorch as it was, whatever has failed."""
    with contextlib.suppress(Exception):
        pause("")
    if window.has_records:
        time.sleep(0.02)  # Another thread may have been entering an operator.
        with contextlib.suppress(Exception):
            take_records()


def stop_in_child() -> None:
    """A loader's worker would record for ever."""
    window.is_inherited = True
    with contextlib.suppress(Exception):
        pause("")


def plain_value(value: object) -> str:
    """Sizes, axes and flags. A real number could be the program's data."""
    if isinstance(value, list) and all(isinstance(x, int) for x in value):
        return str(value)
    return str(value) if isinstance(value, int) else ""


def inputs_of(event: Any, node: Any, tensor_type: Any, takes_data: bool) -> str:
    """The four lists of PyTorch's own traces."""
    kinds = event.dtypes()
    if not kinds:
        return NO_INPUTS
    sizes, inputs = event.shapes(), node.extra_fields.inputs
    strides = [x.strides if type(x) is tensor_type else [] for x in inputs]
    if "TensorList" in kinds:
        for at, value in enumerate(inputs):
            if isinstance(value, list) and value and type(value[0]) is tensor_type:
                sizes[at] = [x.sizes for x in value]
                kinds[at] = "TensorList " + str(value[0].dtype).removeprefix("torch.")
    values = []
    if not takes_data and ("Scalar" in kinds or "ScalarList" in kinds):
        values = ["" if x is None else plain_value(x) for x in event.concrete_inputs()]
    return repr((sizes, strides, kinds, values))


def clock_shift_ns(roots: list[Any]) -> int:
    """The profiler counts cycles, and fits them to the wall clock over all of its time."""
    marks = itertools.islice((x for x in roots if x.name == CLOCK), CLOCK_READINGS)
    mark, read_ns = min(zip(marks, window.clock_ns), key=lambda x: x[0].duration_time_ns)
    return int(read_ns - mark.start_time_ns - mark.duration_time_ns // 2)


def operators_in(result: Any, origin_ns: int, launches_ns: list[int]) -> dict[str, Any]:
    """Those around a launch, and those that a backward pass may name.

    The program waits for this. Each call into PyTorch takes a microsecond, and a container that
    outlived its operator would soon set off Python's collector.
    """
    events = {x.correlation_id(): x for x in result.events()}
    todo = result.experimental_event_tree()
    shift_ns = clock_shift_ns(todo)
    launches_ns = [*sorted(x - shift_ns for x in launches_ns), sys.maxsize]
    tensor_type = sys.modules["torch"]._C._profiler._TensorMetadata
    takes_data = functools.cache(lambda name: bool(TAKES_DATA.search(name)))
    names: dict[str, int] = {}
    inputs: dict[str, int] = {NO_INPUTS: 0}
    calls: list[int] = []
    index_results: set[int] = set()
    is_finished = True
    while todo:
        node = todo.pop()
        event = events.get(number := node.correlation_id)
        if event is None:
            is_finished = False
            todo += node.children
            continue
        start_ns, length_ns = event.start_ns(), event.duration_ns()
        next_launch_ns = launches_ns[bisect.bisect_left(launches_ns, start_ns)]
        matters = next_launch_ns <= start_ns + length_ns or number in index_results
        sequence = event.sequence_nr()
        if not matters and sequence < 0:
            if event.is_user_annotation():
                todo += node.children
            continue
        name = event.name()
        if not matters and name.startswith("autograd::engine::"):
            continue
        text = inputs_of(event, node, tensor_type, takes_data(name)) if matters else NO_INPUTS
        calls += (
            start_ns + shift_ns - origin_ns,
            length_ns,
            event.device_resource_id(),
            names.setdefault(name, len(names)),
            inputs.setdefault(text, len(inputs)),
            sequence,
            event.fwd_thread_id() if sequence >= 0 else 0,
        )
        todo += (children := node.children)
        if name == "aten::index":
            # The profiler has no indices, but this view has the shape of the result.
            index_results.update(x.correlation_id for x in children if x.name == "aten::as_strided")
    lists = [x.replace("'", '"').replace("(", "[").replace(")", "]") for x in inputs]
    return {"names": list(names), "inputs": lists, "calls": calls, "finished": is_finished}


def children_of(module: Any) -> tuple[tuple[str, Any], ...]:
    children = own(module).get("_modules", {})
    if type(children).__name__ == "OrderedModuleDict":  # TorchScript's.
        children = own(children).get("_python_modules")
    return tuple(children.items()) if issubclass(type(children), dict) else ()


def module_names(modules: list[Any]) -> dict[int, str]:
    """Each by its path from the largest module that holds it."""

    def walk(root: Any) -> dict[int, str]:
        names, todo = {id(root): type(root).__name__}, [(type(root).__name__, root)]
        for path, module in todo:
            for key, child in children_of(module):
                if child is not None and id(child) not in names:
                    names[id(child)] = f"{path}.{key} ({type(child).__name__})"
                    todo.append((f"{path}.{key}", child))
        return names

    held = {id(y) for x in modules for _, y in children_of(x)}
    names: dict[int, str] = {}
    for tree in sorted((walk(x) for x in modules if id(x) not in held), key=len):
        names.update(tree)
    return names


def current_line(file: str, line: int, text: str) -> Optional[int]:
    """Inductor's cache keeps the lines that a graph had when it was first compiled."""
    lines = [x.strip() for x in linecache.getlines(file)]
    if not lines or not text or lines[line - 1 : line] == [text.strip()]:
        return line
    same = [at for at, x in enumerate(lines, 1) if x == text.strip()]
    return min(same, key=lambda at: abs(at - line), default=None)


def source_of_compiled(frame: str) -> list[str]:
    """The frames that a line of Inductor's code was made from."""
    cache = loaded("torch._inductor.codecache", "PyCodeCache")
    place = re.fullmatch(r"(.+)\((\d+)\): \w+", frame)
    table = cache.linemaps.get(place[1]) if cache and place else None
    if not place or not table:
        return []
    at = bisect.bisect_right(table[0], int(place[2]))
    frames = []
    for file, line, function, text in FX_FRAME.findall((at and table[1][at - 1]) or ""):
        if now := current_line(file, int(line), text):
            frames.append(f"{os.path.abspath(file) if file[0] != '<' else file}({now}): {function}")
    return frames[::-1]


def symbols_of(frames: list[str], modules: list[Any]) -> Iterator[str]:
    names = module_names(modules)
    for frame in frames:
        if frame.startswith(MODULE):
            name = names.get(int(frame.removeprefix(MODULE), 16))
            meanings = [MODULE + name] if name else []
        else:
            meanings = source_of_compiled(frame)
            meanings += [frame] if meanings else []
        if meanings:
            yield "\t".join(re.sub(r"[\t\n]", " ", x) for x in (frame, *meanings))


def settings_of(objects: list[Any]) -> dict[str, str]:
    torch = sys.modules["torch"]
    settings = {
        key: str(int(getattr(torch._C, name)()))
        for key, name in SWITCHES.items()
        if hasattr(torch._C, name)
    }
    for (module, name), fields in FIELDS.items():
        kind = loaded(module, name)
        found = [own(x) for x in objects if kind and issubclass(type(x), kind)]
        for field in fields.split():
            # Of several that differ, nothing is known.
            values = {x.get(field) for x in found if isinstance(x.get(field), int)}
            if len(values) == 1:
                settings[f"{name}.{field}"] = str(int(values.pop() or 0))
    # Asked of any other card, this would give the program a context there.
    if fraction_of := getattr(torch._C, "_cuda_getMemoryFraction", None):
        cards = filter(torch._C._cuda_hasPrimaryContext, range(torch._C._cuda_getDeviceCount()))
        settings["memory.millionths"] = str(round(1e6 * min(map(fraction_of, cards), default=1)))
    if counters := loaded("torch._dynamo.utils", "counters"):
        reasons = [*counters.get("unimplemented", ()), *counters.get("graph_break", ())]
        is_spent = any(re.search("(recompile|cache_size).limit", x) for x in reasons)
        settings["dynamo.recompile_limit"] = str(int(is_spent))
    return settings


def describe(frames: str) -> str:
    """A line of settings, and the symbols. By the end of a program its objects may be gone."""
    module = sys.modules["torch"].nn.Module
    objects = instances_of([module, *filter(None, itertools.starmap(loaded, FIELDS))])
    modules = [x for x in objects if issubclass(type(x), module)]
    settings = json.dumps({"settings": settings_of(objects)}, separators=(",", ":"))
    return "\n".join([settings, *symbols_of(frames.split("\n"), modules)])


def collect(times: str) -> str:
    """Gives a line on whether the profiler may start again, and one of JSON."""
    origin_ns, *launches_ns = map(int, times.split())
    operators = operators_in(take_records(), origin_ns, launches_ns)
    # An operator that began under one profiler and ends under the next writes to freed memory.
    state = "finished" if operators.pop("finished") else "unfinished"
    return state + "\n" + json.dumps(operators, separators=(",", ":"))


def answer(function: str, argument: str) -> str:
    """The recorder's one way in. A failure's text begins with "!"."""
    try:
        return str(globals()[function](argument))
    except Refusal as refusal:
        return f"!{refusal}"
    except Exception as error:
        discard()
        return f"!reading them failed with {type(error).__name__}"
