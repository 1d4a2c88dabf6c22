"""Operators and their shapes, from a program that uses the fake PyTorch or the fake cuBLASLt."""

import os
import signal
import textwrap
from pathlib import Path

import pytest
from harness import ROOT, fake_libraries
from page_data import data_on
from profiled import FAKE_DRIVER, RECORDING, blamed, guilty, profile, report, script
from test_stacks_python import VERSIONS, find_python
from timed import H100

WITH_PYTORCH = {
    "PYTHONPATH": os.pathsep.join(
        [FAKE_DRIVER["PYTHONPATH"], str(ROOT / "tests/fakes/site-packages")]
    )
}
# A window opens and closes in its own time, so the programs go on until it has.
MODEL = """
    import torch
    from torch import Tensor, fake, nn
    class Net(nn.Module):
        def forward(self, x):
            x = self._modules["up"](x)  # up
            torch.operate("relu", x)  # relu
            return self._modules["down"](x)  # down
    net = Net(up=nn.Linear(32, 128), down=nn.Linear(128, 16))
    steps = 0
    def step():
        global steps
        net(Tensor(64, 32))
        torch.backward()
        time.sleep(0.002)
        wait()
        steps += 1
    def train(count=0, until=lambda: True):
        end = time.monotonic() + 60
        while not until():
            assert time.monotonic() < end
            step()
        for _ in range(count):
            step()
"""
TRAINS = "train(10, until=lambda: fake.windows)\n"
OWN_PROFILER = "the program runs PyTorch's profiler itself"


def run(gpuscope, source, *flags, env=None, python=None, status=0):
    """Gives the program's own two outputs, and the report."""
    command = script(textwrap.dedent(MODEL) + textwrap.dedent(source))
    done = profile(
        gpuscope,
        ["sh", "-c", 'exec "$@" >stdout 2>stderr', "sh", python or command[0], command[1]],
        *flags,
        env={**WITH_PYTORCH, **(env or {})},
    )
    errors = Path("stderr").read_text()
    assert done.returncode == status, errors + done.stderr
    return Path("stdout").read_text(), errors, report()


def line_of(comment):
    lines = Path("train.py").read_text().splitlines()
    (line,) = (at for at, text in enumerate(lines, 1) if text.endswith(f"# {comment}"))
    return line


def reasons(diagnosis):
    """Why operators are unknown, from each warning that says so."""
    return [x.partition("because ")[2] for x in diagnosis["warnings"] if "operators" in x]


def matmuls(diagnosis):
    return [x for x in diagnosis["ops"] or [] if x["name"] == "aten::mm"]


def assert_matmuls_of(steps, diagnosis):
    found = {
        (str(x["shapes"]), x["backward"], x["where"]["line"], x["module"]): x["flops"] / x["calls"]
        for x in matmuls(diagnosis)
    }
    assert found == {
        (f"[[64, {a}], [{a}, {b}]]", is_backward, line_of(name), f"Net.{name} (Linear)"): (
            pytest.approx(2 * 64 * a * b)
        )
        for name, a, b in [("up", 32, 128), ("down", 128, 16)]
        for is_backward in (False, True)
    }
    # The two have the same kernel, so a step that the window cuts may mistake one for the other.
    calls = [x["calls"] for x in matmuls(diagnosis)]
    assert (calls, sum(calls)) == (pytest.approx([steps] * 4, abs=1), 4 * steps)


@pytest.mark.parametrize("version", VERSIONS)
def test_each_step_has_its_operators_shapes_lines_and_modules(gpuscope, version):
    source = TRAINS + "print(steps)"
    output, errors, diagnosis = run(gpuscope, source, python=find_python(version))
    assert (errors, reasons(diagnosis)) == ("", [])
    assert_matmuls_of(int(output), diagnosis)


def test_the_steps_that_gave_shapes_are_counted_and_not_timed(gpuscope):
    source = """
        def step():
            global steps
            # Slow steps are then the most, and would be the median.
            for name in ("mm", "add", "mul"):
                torch.operate(name, microseconds=30_000 if fake.is_recording else 3000)
            wait()
            steps += 1
        train(3)
        while not fake.is_recording:
            time.sleep(0.001)
        # A new line keeps the window open.
        for count in range(8):
            exec("\\n" * count + "step()")
        train(5, until=lambda: fake.windows)
        print(steps)
    """
    output, _, diagnosis = run(gpuscope, source)
    assert diagnosis["step"]["count"] == int(output)
    assert 9 <= diagnosis["step"]["ms"] < 60


def test_where_shapes_vary_the_roofline_has_the_steps_that_gave_them(gpuscope):
    source = """
        def step():
            inputs = [Tensor(1, 8, 1024, 64)] * 3
            length_us = 1000 if fake.is_recording else 4000
            torch.operate("_scaled_dot_product_flash_attention", *inputs, microseconds=length_us)
            torch.operate("relu", Tensor(64, 32))
            wait()
        train(100, until=lambda: fake.windows)
    """
    run(gpuscope, source, env=H100)
    heaviest = max(data_on("out/report.html")["views"]["shaped_samples"], key=lambda x: x["flops"])
    assert heaviest["ns"] / heaviest["launches"] == pytest.approx(1e6)
    assert heaviest["flops"] / heaviest["launches"] == pytest.approx(4 * 8 * 1024**2 * 64, rel=0.01)


def test_the_kernels_of_a_graph_have_the_lines_of_its_capture(gpuscope):
    source = """
        capture(1)
        # On a busy machine, the capture may have stopped waiting for it.
        while not fake.is_recording:
            time.sleep(0.001)
        net(Tensor(64, 32))
        capture(0)
        for _ in range(20):
            launch_graph(3, 100)
            wait()
    """
    *_, diagnosis = run(gpuscope, source)
    assert {(x["name"], x["where"]["line"], x["calls"]) for x in diagnosis["ops"]} == {
        ("aten::mm", line_of("up"), 20),
        ("aten::relu", line_of("relu"), 20),
        ("aten::mm", line_of("down"), 20),
    }


def test_no_shapes_leaves_pytorch_alone(gpuscope):
    source = (
        "train(60); print(fake.windows, fake.records, torch._C._swap_tensor_impl.__code__.co_name)"
    )
    output, _, diagnosis = run(gpuscope, source, "--no-shapes")
    assert (output, matmuls(diagnosis), reasons(diagnosis)) == ("0 None swap_tensors\n", [], [])


# The probe has looked once it has wrapped this function.
IS_PROBED = "lambda: hasattr(torch._C._swap_tensor_impl, '__wrapped__')"


@pytest.mark.parametrize(
    ("variable", "function", "reason"),
    [
        ("MISSING", "_toggle_collection_dynamic", "gpuscope cannot read those of PyTorch 2.11.0"),
        ("MISSING", "_RecordFunctionFast", "reading them failed with AttributeError"),
        *(
            ("BROKEN", function, "reading them failed with RuntimeError")
            for function in (
                "_prepare_profiler",
                "_toggle_collection_dynamic",
                "is_anomaly_enabled",
                "_disable_profiler",
            )
        ),
    ],
)
def test_a_failure_gives_one_warning_and_leaves_no_profiler_on(
    gpuscope, variable, function, reason
):
    source = f"""
        import atexit
        train(60, until={IS_PROBED})
        atexit._run_exitfuncs()
        print(fake.records)
    """
    output, errors, diagnosis = run(gpuscope, source, env={f"FAKE_TORCH_{variable}": function})
    assert (output, errors, reasons(diagnosis)) == ("None\n", "", [reason])
    assert diagnosis["step"]["count"] >= 60
    assert matmuls(diagnosis) == []
    assert b"a-secret" not in RECORDING.read_bytes()


@pytest.mark.parametrize(
    "before",
    ["own.__enter__()", "own.warm_up()", "own.warm_up(); import gc; gc.freeze()"],
)
def test_a_profiler_that_came_first_is_left_alone(gpuscope, before):
    source = f"""
        own = torch.Profile()
        {before}
        train(20, until={IS_PROBED})
        print(fake.windows)
    """
    output, errors, diagnosis = run(gpuscope, source)
    assert (output, errors, reasons(diagnosis)) == ("0\n", "", [OWN_PROFILER])


PROFILES = """
with torch.Profile() as own:
    step()
print(len(own.kineto_results.events()))
"""
# Three operators forward, and for each a node and an operator backward.
EVENTS_OF_A_STEP = "9\n"


def test_a_profiler_that_starts_within_a_window_gets_its_own_events(gpuscope):
    source = "train(3)\nwhile not fake.is_recording: time.sleep(0.001)" + PROFILES
    output, errors, diagnosis = run(gpuscope, source)
    assert (output, errors, reasons(diagnosis)) == (EVENTS_OF_A_STEP, "", [OWN_PROFILER])


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ("train(10)", []),
        ("for _ in range(99): torch.operate('exp'); torch.operate('log')", [OWN_PROFILER]),
    ],
)
def test_a_later_profiler_is_warned_of_only_if_operators_are_missed(gpuscope, later, expected):
    output, _, diagnosis = run(gpuscope, TRAINS + PROFILES + later)
    assert (output, reasons(diagnosis), len(matmuls(diagnosis))) == (EVENTS_OF_A_STEP, expected, 4)


def test_a_profiler_that_shows_in_the_stacks_gives_one_warning(gpuscope):
    source = f"""
        own = torch.Profile()
        exec(compile("def start_trace(): own.__enter__(); train(5)", "/torch/profiler.py", "exec"))
        start_trace()
        train(20, until={IS_PROBED})
    """
    *_, diagnosis = run(gpuscope, source)
    (warning,) = (x for x in diagnosis["warnings"] if "profiler" in x)
    assert "which slows it, hides its operators" in warning


def test_a_profiler_that_takes_cupti_too_gives_one_warning(gpuscope):
    source = f"""
        train(3)
        wait()
        with torch.Profile():
            other_profiler()
            train(40, until={IS_PROBED})
    """
    *_, diagnosis = run(gpuscope, source)
    assert len([x for x in diagnosis["warnings"] if "profiler" in x]) == 1


@pytest.mark.parametrize("moment", ["fake.is_recording", "fake.windows"])
def test_tensors_can_be_swapped_and_windows_go_on(gpuscope, moment):
    source = f"""
        train(2, until=lambda: {moment})
        torch._C._swap_tensor_impl()
        windows = fake.windows
        while fake.windows == windows:
            torch.operate("exp", Tensor(5))
            torch.operate("log", Tensor(5))
            time.sleep(0.001)
    """
    _, errors, diagnosis = run(gpuscope, source)
    assert (errors, reasons(diagnosis)) == ("", [])
    assert {"aten::mm", "aten::exp"} <= {x["name"] for x in diagnosis["ops"]}


def test_a_forked_child_records_nothing_and_may_profile(gpuscope):
    source = """
        import warnings
        warnings.simplefilter("ignore")
        def while_preparing():
            # In place of Kineto's destructor, which hangs in a child. The parent ignores it.
            torch.libc["__cxa_atexit"](torch.libc["raise"], signal.SIGUSR1, None)
        fake.while_preparing = while_preparing
        train(until=lambda: fake.is_recording)
        fake.while_preparing = lambda: None
        if os.fork() == 0:
            was_recording = fake.is_recording
            with torch.Profile():
                print(was_recording)
            sys.exit(5)
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    output, errors, diagnosis = run(gpuscope, textwrap.dedent(source) + TRAINS)
    assert (output, errors, len(matmuls(diagnosis))) == ("False\n5\n", "", 4)


@pytest.mark.parametrize(
    ("ending", "status", "expected"),
    [
        ("sys.exit(3)", 3, []),
        ("1 / 0", 1, []),
        ("os.kill(os.getpid(), signal.SIGINT); time.sleep(60)", -signal.SIGINT, []),
        ("os._exit(0)", 0, ["the process ended before they were written"]),
        ("torch.libc.exit(4)", 4, []),
    ],
)
def test_a_program_may_end_within_a_window(gpuscope, ending, status, expected):
    source = f"train(3, until=lambda: fake.is_recording)\ntime.sleep(0.3)\n{ending}"
    _, errors, diagnosis = run(gpuscope, source, status=status)
    assert "gpuscope" not in errors
    assert "CUPTI" not in errors
    assert reasons(diagnosis) == expected
    assert bool(matmuls(diagnosis)) == (not expected)


def test_steps_that_run_as_the_profiler_starts_and_stops_have_shapes(gpuscope):
    source = """
        def slowly(function):
            def call(*arguments):
                let_steps_pass()
                function(*arguments)
                let_steps_pass()
            return call
        def let_steps_pass():
            first = steps
            while steps < first + 2 and threading.main_thread().is_alive():
                time.sleep(0.001)
        api = torch._C._autograd
        api._enable_profiler = slowly(api._enable_profiler)
        api._toggle_collection_dynamic = slowly(api._toggle_collection_dynamic)
        train(30, until=lambda: fake.windows)
        print(steps)
    """
    output, _, diagnosis = run(gpuscope, source)
    assert_matmuls_of(int(output), diagnosis)


def test_what_other_threads_write_meanwhile_is_kept(gpuscope):
    source = """
        def write():
            for text in ("a line\\n", "half a line, "):
                torch.write_to_c_stderr(text)
        def while_preparing():
            thread = threading.Thread(target=write)
            thread.start()
            thread.join()
        fake.while_preparing = while_preparing
        train(until=lambda: fake.windows)
        torch.write_to_c_stderr("and its end\\n")
    """
    assert run(gpuscope, source)[1] == "a line\nhalf a line, and its end\n"


def test_operands_stay_out_of_the_recording_and_axes_do_not(gpuscope):
    source = """
        def step():
            torch.operate("eq", Tensor(8), 987654321)
            torch.operate("softplus", Tensor(8), 0.123456789)
            torch.operate("roll", Tensor(8), 555444333)
            time.sleep(0.001)
    """
    run(gpuscope, textwrap.dedent(source) + TRAINS)
    kept = [x in RECORDING.read_bytes() for x in (b"987654321", b"123456789", b"555444333")]
    assert kept == [False, False, True]


def test_a_module_that_cannot_be_found_has_no_name(gpuscope):
    *_, diagnosis = run(gpuscope, "import gc; gc.freeze()\n" + TRAINS)
    assert [x["module"] for x in matmuls(diagnosis)] == [None] * 4


def test_torchscripts_modules_are_named(gpuscope):
    source = """
        class OrderedModuleDict:
            def __init__(self, modules):
                self._python_modules = modules
            def __getitem__(self, name):
                return self._python_modules[name]
        net._modules = OrderedModuleDict(net._modules)
    """
    *_, diagnosis = run(gpuscope, textwrap.dedent(source) + TRAINS)
    assert {x["module"] for x in matmuls(diagnosis)} == {"Net.up (Linear)", "Net.down (Linear)"}


@pytest.mark.parametrize("prepares", [False, True])
def test_the_log_of_cublas_gives_any_programs_matmuls(gpuscope, prepares):
    source = f"""
        import ctypes
        cublas = ctypes.CDLL("libcublasLt.so.12")
        def step():
            cublas.fake_matmul(512, 256, 128)
            if {prepares}:  # As cuBLAS does before some kernels, from another place in its code.
                upload(b"flag", 4)
            launch(b"nvjet_tst_gemm", 1000)  # guilty
            launch(b"other", 100)
            wait()
        steps = 0
        for is_logging in (False, True):
            while bool(cublas.fake_log_mask()) == is_logging:
                step()
                steps += 1
        for _ in range(10):
            step()
        open("steps", "w").write(str(steps + 10))
    """
    libraries = fake_libraries("traced", "matmul_log", cuda_version=None)
    done = profile(gpuscope, script(source), env=libraries)
    assert done.returncode == 0, done.stderr
    assert "Adesc" not in done.stdout + done.stderr
    steps, heaviest = int(Path("steps").read_text()), report()["ops"][0]
    assert (heaviest["calls"], blamed(heaviest)) == (steps, guilty())
    assert heaviest["flops"] == pytest.approx(steps * 2 * 512 * 256 * 128)
    assert not any(x in RECORDING.read_bytes() for x in (b"7FABCDEF", b"0.4321"))


def test_launches_that_block_are_a_debugging_switch(gpuscope):
    source = """
        for _ in range(400):
            for name in (b"first", b"second", b"third"):
                end = time.perf_counter() + 50e-6
                while time.perf_counter() < end:
                    pass
                launch(name, 100)
    """
    assert profile(gpuscope, script(source), env={"CUDA_LAUNCH_BLOCKING": "1"}).returncode == 0
    diagnosis = report()
    (finding,) = (x for x in diagnosis["findings"] if x["cause"] == "debug-setting")
    assert finding["fix"] == "Unset CUDA_LAUNCH_BLOCKING"
    # The host's time would hide behind the GPU's, which no setting shortens.
    assert 1.1 < finding["speedup"] <= 1.01 / (1 - diagnosis["summary"]["idle_share"])


def test_every_debugging_switch_that_is_on_is_named(gpuscope):
    source = """
        for _ in range(300):
            end = time.perf_counter() + 100e-6
            while time.perf_counter() < end:
                pass
            launch(b"kernel", 100)
    """
    env = {"CUDA_LAUNCH_BLOCKING": "1", "JAX_DEBUG_NANS": "1"}
    assert profile(gpuscope, script(source), env=env).returncode == 0
    (finding,) = (x for x in report()["findings"] if x["cause"] == "debug-setting")
    assert finding["fix"] == "Unset CUDA_LAUNCH_BLOCKING; also unset JAX_DEBUG_NANS"


def test_a_backward_pass_that_compiles_within_a_window_does_not_end_them(gpuscope):
    source = """
        def compile_fx():
            while fake.is_recording:
                time.sleep(0.01)
        def _engine_run_backward():
            with torch.Record("CompiledFunctionBackward"):
                compile_fx()
                for _ in range(60):
                    torch.operate("exp", Tensor(5))
                    torch.operate("log", Tensor(5))
                    time.sleep(0.005)
        compile_fx.__code__ = compile_fx.__code__.replace(co_filename="/_inductor/compile_fx.py")
        while not fake.is_recording:
            torch.operate("sin", Tensor(5))
            torch.operate("cos", Tensor(5))
            time.sleep(0.005)
        _engine_run_backward()
        train(10, until=lambda: fake.windows > 1)
    """
    *_, diagnosis = run(gpuscope, source)
    assert (reasons(diagnosis), len(matmuls(diagnosis))) == ([], 4)


def test_a_capture_soon_after_a_compiler_gets_its_window(gpuscope):
    source = """
        def compile_fx():
            while fake.is_recording:
                time.sleep(0.01)
        def _engine_run_backward():
            capture(1)
            print(fake.is_recording)
            capture(0)
        compile_fx.__code__ = compile_fx.__code__.replace(co_filename="/_inductor/compile_fx.py")
        train(until=lambda: fake.is_recording)
        compile_fx()
        _engine_run_backward()
    """
    assert run(gpuscope, source)[0] == "True\n"
