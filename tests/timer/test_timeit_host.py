"""The Python package where there is no GPU, and with stand-ins for the frameworks."""

import json

import pytest
from binaries import assert_needs_only_glibc
from harness import fake_libraries, write
from profiled import FAKE_DRIVER
from timed import kinds

FRAMEWORKS = """
import types
class Module:
    training = True
    def modules(self): return [self]
    def __call__(self, x, graph): return {"logits": Tensor(object() if graph else None)}
    forward = __call__
class Tensor:
    dtype, shape = "float32", ()
    def __init__(self, grad_fn): self.grad_fn = grad_fn
class Array:
    dtype, shape = "float32", ()
    done = False
    def is_deleted(self): return False
    def is_ready(self): return self.done
    def block_until_ready(self): self.done = time.sleep(0.02) or True
kept = []
@dataclasses.dataclass
class Plain:
    array: Array
leaves = lambda tree: list(tree) if isinstance(tree, (list, tuple)) else [tree]
sys.modules["torch.nn"] = types.SimpleNamespace(Module=Module)
sys.modules["jax._src.xla_bridge"] = types.SimpleNamespace(_backends={"cpu": 1})
sys.modules["jax"] = types.SimpleNamespace(
    live_arrays=lambda: kept,
    block_until_ready=lambda tree: [x.block_until_ready() for x in leaves(tree) if x != 1])
"""


def test_it_times_on_the_host_and_says_so(python):
    done = python.run("say(timeit(time.sleep, 0.002))")
    line, fields = done.stdout.splitlines()
    timing = json.loads(fields)
    assert line == timing["line"]
    assert " ms a call on the host (no GPU is in use); p95 " in line
    assert (timing["device"], timing["device_ms"]) == ("host", None)
    assert timing["median_ms"] >= timing["dispatch_ms"] >= 2
    assert len(timing["samples_ms"]) >= 3


def test_a_short_call_is_timed_in_trains(python):
    samples, calls = python.ask("""
        import itertools
        count = itertools.count()
        say(len(timeit(count.__next__, seconds=0.1).samples_ms), next(count))
    """)
    assert calls > 8 * samples


def test_arguments_and_options(python):
    timing, seen = python.ask("""
        seen = []
        call = lambda *args, **kwargs: seen.append([args, kwargs])
        say(timeit(call, 1, 2, dtype=3, samples=2, cold=True, flops=10**6, bytes=8), seen[-1])
    """)
    assert seen == [[1, 2], {"dtype": 3}]
    assert len(timing["samples_ms"]) == 2
    assert timing["tflops"] == pytest.approx(1e-3 / timing["median_ms"])
    assert timing["flops_share"] is timing["bytes_share"] is timing["peak"] is None


def test_bad_use_gets_a_clear_error(python):
    errors = {
        "timeit(3)": "TypeError: 'int' cannot be called; pass the function and not its result",
        "timeit(lambda: (x for x in ()))": "TypeError: the call returned a generator",
        "timeit(asyncio.sleep, 1)": "TypeError: the call returned a coroutine",
        "timeit(int, flops=-1)": "ValueError: flops must be a number above 0, not -1",
        "timeit(int, bytes=float('nan'))": "ValueError: bytes must be a number above 0, not nan",
        "timeit(int, seconds='long')": "TypeError: seconds must be a number, not 'long'",
        "timeit(int, samples=2.5)": "TypeError: samples must be a whole number, not 2.5",
        "compare(int, int, samples=0)": "ValueError: samples must be 1 or more, not 0",
        "compare(int, int, samples=5)": "ValueError: a comparison needs 6 samples or more",
        "timeit(map, str, [1])": "TypeError: the call returned an iterator",
        "timeit(int, samples=1, seconds=1)": "ValueError: seconds and samples both",
        "timeit(int, peak='bf61')": "bf16",
        "timeit(timeit, int)": "ValueError: a call that is being timed cannot time another",
        "timeit(sys.exit, 7)": "SystemExit: 7",
    }
    messages = python.ask(f"""
        import asyncio
        def message(source):
            try:
                eval(source)
            except BaseException as error:
                return f"{{type(error).__name__}}: {{error}}"
        say([message(source) for source in {list(errors)!r}])
    """)
    for expected, message in zip(errors.values(), messages):
        assert expected in message


def test_it_imports_no_framework_and_loads_no_driver(python):
    frameworks = {"torch", "jax", "cupy", "numpy"}
    for name in frameworks:
        write(f"{name}.py", "")
    source = """
        timeit(int, samples=1)
        say(list(sys.modules), open("/proc/self/maps").read())
    """
    modules, maps = python.ask(source, {**FAKE_DRIVER, **fake_libraries("traced", "nvml")})
    assert not frameworks & set(modules)
    assert not any(library in maps for library in ("libcuda", "libcupti", "libnvidia-ml"))


@pytest.mark.parametrize(
    "result", ["Array()", "(1, Array())", "Plain(Array())", "kept.append(Array())"]
)
def test_it_waits_for_what_jax_returns(python, result):
    timing = python.ask(f"{FRAMEWORKS}\nsay(timeit(lambda: {result}, samples=3))")
    assert timing["dispatch_ms"] < 20 <= timing["median_ms"]


def test_a_module_is_checked(python):
    careless, method, careful = python.ask(f"""{FRAMEWORKS}
model = Module()
careless, method = timeit(model, 1, graph=True, samples=1), timeit(model.forward, 1, 0, samples=1)
model.training = False
say(careless, method, timeit(model, 1, graph=False, samples=1))
""")
    assert kinds(careless) == ["training-mode", "autograd"]
    assert (kinds(method), kinds(careful)) == (["training-mode"], [])


def test_warnings_name_the_callers_line_unless_quiet(python):
    loud = python.run(f"{FRAMEWORKS}\ncompare(int, Module().modules, samples=6)  # Here.")
    assert "TimingWarning: of the second, the module is in training mode" in loud.stderr
    assert "# Here." in loud.stderr
    quiet = python.run(f"{FRAMEWORKS}\ntimeit(Module().modules, samples=1, quiet=True)")
    assert (quiet.stdout, quiet.stderr) == ("", "")


def test_a_call_that_grows_slower_drifts(python):
    timing = python.ask("""
        calls = iter(range(999))
        say(timeit(lambda: time.sleep(0.04 if next(calls) >= 15 else 0), samples=18))
    """)
    assert "each call may leave more work" in dict(timing["warnings"])["drift"]


def test_compare_sees_both_phases_of_a_call_that_alternates(python):
    samples_ms = python.ask("""
        import itertools
        pauses_s = itertools.cycle((0, 0.01))
        say(compare(lambda: time.sleep(next(pauses_s)), int, samples=16).first.samples_ms)
    """)
    assert min(samples_ms) < 10 <= max(samples_ms)


def test_a_child_that_is_forked_meanwhile_can_time(python):
    assert (
        python.ask("""
        def fork():
            if (child := os.fork()) == 0:
                signal.alarm(30)
                os._exit(len(timeit(int, samples=7, quiet=True).samples_ms))
            statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        statuses = []
        timeit(fork, samples=1)
        say(statuses[0])
    """)
        == 7
    )


def test_a_notebook_shows_the_line_once(python):
    done = python.run("""
        import types
        shell = types.SimpleNamespace(execution_count=1)
        sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: shell)
        timing = timeit(int, samples=1)
        timing._ipython_display_()
        print("next cell")
        shell.execution_count = 2
        timing._ipython_display_()
    """)
    first, between, again = done.stdout.splitlines()
    assert (between, again) == ("next cell", first)


def test_a_result_is_plain_data(python):
    same, kind, text = python.ask(f"""{FRAMEWORKS}
import pickle
timing = timeit(Module().modules, samples=1)
copy = pickle.loads(pickle.dumps(timing))
say(copy.samples_ms == timing.samples_ms, dataclasses.asdict(copy)["warnings"][0].kind, repr(copy))
""")
    assert (same, kind) == (True, "training-mode")
    assert text.startswith("<Timing: ")


def test_a_terminal_without_unicode(python):
    done = python.run("compare(int, lambda: time.sleep(1e-4))", {"PYTHONIOENCODING": "ascii"})
    assert "x as fast as the second" in done.stdout


def test_the_compiled_parts_need_only_glibc(installation):
    (module,) = installation.glob("python/gpuscope/_core.*.so")
    for library in (module, installation / "lib/libgpuscope-timer.so"):
        assert_needs_only_glibc(library)
