"""gpuscope.timeit and gpuscope.compare, on the pretend GPU."""

import signal
import subprocess

import pytest
from timed import kinds, on_pretend_gpu

KERNEL = "lambda: launch(b'k', 2000)"


def test_the_three_times(python):
    timing = python.pretend(f"say(timeit({KERNEL}))")
    assert timing["device_ms"] == pytest.approx(2)
    assert 2 * timing["dispatch_ms"] < timing["median_ms"] <= timing["p95_ms"]
    assert timing["ci_low_ms"] <= timing["median_ms"] <= timing["ci_high_ms"]
    assert min(timing["samples_ms"]) > 2
    assert timing["first_ms"] > 2
    assert (timing["kernels"], timing["device"]) == (1, "NVIDIA H100 80GB HBM3")
    assert kinds(timing) == []
    assert "a call on NVIDIA H100 80GB HBM3 (GPU 2.00 ms, dispatch " in timing["line"]


@pytest.mark.parametrize(
    ("call", "device_ms", "kernels"),
    [
        ("launch_aside(3000)", 3, 1),
        ("(launch_aside(80_000), launch(b'k', 1000))", 80, 2),  # They overlap.
        ("(launch(b'k', 1000), wait(), launch(b'k', 500), wait())", 1.5, 2),
        ("upload(b'', 750_000)", 0.75, 0),
        ("[launch(b'k', 1) for _ in range(5000)]", 5, 5000),  # More than a buffer holds.
    ],
)
def test_all_work_counts_once(python, call, device_ms, kernels):
    timing = python.pretend(f"say(timeit(lambda: {call}, samples=3))")
    assert (timing["device_ms"], timing["kernels"]) == (pytest.approx(device_ms), kernels)
    assert timing["median_ms"] > device_ms


def test_launch_gaps_count_and_are_warned_of(python):
    timing = python.pretend(
        "say(timeit(lambda: [(launch(b'k', 10), time.sleep(0.001)) for _ in range(5)], samples=5))"
    )
    assert timing["median_ms"] > 5
    assert timing["device_ms"] == pytest.approx(0.05)
    assert kinds(timing) == ["host-bound"]


def test_work_from_before_is_not_the_first_calls(python):
    timing = python.pretend(f"launch(b'k', 600_000); say(timeit({KERNEL}, samples=1))")
    assert timing["first_ms"] < 500


def test_a_gpu_that_the_call_is_first_to_use(python):
    source, env = on_pretend_gpu("say(timeit(lambda: (start(), launch(b'k', 2000)), samples=3))")
    timing = python.ask(source.replace("start()\n", "", 1), env)
    assert timing["device_ms"] == pytest.approx(2)
    assert timing["first_ms"] > 2


def test_a_call_that_leaves_the_gpu_idle_is_timed_on_the_host(python):
    timing = python.pretend("say(timeit(int, seconds=0.02))")
    assert (timing["device"], timing["device_ms"], timing["kernels"]) == ("host", None, None)
    assert "on the host (it gave the GPU no work)" in timing["line"]
    assert timing["median_ms"] == timing["dispatch_ms"]


def test_the_flush_is_not_counted(python):
    timing, flushes, held = python.pretend(
        f"say(timeit({KERNEL}, cold=True, samples=4), flushes(), held())"
    )
    assert (timing["device_ms"], timing["kernels"]) == (pytest.approx(2), 1)
    assert (flushes, held) == (4 + 4, 0)


def test_rates_are_set_against_the_cards_peaks(python):
    timing = python.pretend(f"say(timeit({KERNEL}, flops=989e9, bytes=1.675e9, samples=3))")
    assert (timing["tflops"], timing["gbps"]) == pytest.approx((494.5, 837.5))
    assert (timing["flops_share"], timing["bytes_share"]) == pytest.approx((0.5, 0.25))
    assert "TFLOPS, 50% of the bf16 peak; 838 GB/s, 25% of the memory's peak" in timing["line"]


def test_the_peak_follows_the_result(python):
    guessed, told = python.pretend("""
        class Array:
            dtype, shape = "torch.float32", (8,)
        call = lambda: (launch(b'k', 2000), {"out": [Array()]})
        say(*(timeit(call, flops=67e9, peak=peak, samples=3) for peak in (None, "float16")))
    """)
    assert (guessed["peak"], guessed["flops_share"]) == ("fp32", pytest.approx(0.5))
    assert told["peak"] == "fp16"


@pytest.mark.parametrize(("card", "cause"), [("GPU-0", "its power limit"), ("GPU-1", "heat")])
def test_throttling(python, card, cause):
    timing = python.pretend(f"say(timeit({KERNEL}, samples=3))", FAKE_NVML_CARD=card)
    assert f"1500 of its 1980 MHz because of {cause}," in dict(timing["warnings"])["throttled"]


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({"GPUSCOPE_CUPTI": "/nowhere"}, "pip install 'nvidia-cuda-cupti=="),
        ({"FAKE_CUPTI_VERSION": "990000"}, "CUPTI version 990000"),
        ({"FAKE_CUPTI_TAKEN": "1"}, "another profiler"),
        ({"CUDA_INJECTION64_PATH": "/nowhere"}, "a profiler is running"),
        ({"FAKE_CUPTI_DROPS": "1"}, "CUPTI lost"),
        ({"FAKE_CUPTI_SILENT": "1"}, "CUPTI reported no work"),
    ],
)
def test_without_a_trace_the_call_is_still_timed(python, env, reason):
    timing, held = python.pretend(f"say(timeit({KERNEL}, samples=5), held())", **env)
    assert timing["median_ms"] > 2
    assert (timing["device_ms"], kinds(timing), held) == (None, ["untraced"], 0)
    assert reason in dict(timing["warnings"])["untraced"]


@pytest.mark.parametrize(("is_running", "device_ms"), [(True, None), (False, 2)])
def test_only_a_finished_profiler_is_displaced(python, is_running, device_ms):
    timing, detachments = python.pretend(
        f"""
        import types
        sys.modules["torch.autograd.profiler"] = types.SimpleNamespace(
            _is_profiler_enabled={is_running})
        say(timeit({KERNEL}), detachments())
        """,
        FAKE_CUPTI_TAKEN="1",
        FAKE_CUPTI_CYCLES="1",
    )
    assert timing["device_ms"] == pytest.approx(device_ms, rel=0.002)
    assert (detachments == 0) == is_running


@pytest.mark.parametrize(("version", "detachments"), [("23", 0), ("24", 2)])
def test_cupti_is_detached_where_that_is_safe(python, version, detachments):
    source = f"timeit({KERNEL}, samples=1); say(detachments(), held())"
    assert python.pretend(source, FAKE_CUPTI_VERSION=version) == [detachments, 0]


@pytest.mark.parametrize("failing_call", [1, 3, 6, 9], ids=["first", "warm-up", "timed", "traced"])
def test_an_exception_passes_through(python, failing_call):
    is_same, held, after = python.pretend(f"""
        calls, error = iter(range(1, 99)), KeyError("mine")
        def call():
            launch(b"k", 100)
            if next(calls) == {failing_call}:
                raise error
        try:
            timeit(call, samples=3, cold=True)
        except KeyError as caught:
            say(caught is error, held(), timeit({KERNEL}, samples=1).device_ms)
    """)
    assert (is_same, held, after) == (True, 0, pytest.approx(2))


def test_a_fault_on_the_gpu_is_an_error(python):
    message = python.pretend("""
        try:
            timeit(fail)
        except RuntimeError as error:
            say(str(error))
    """)
    assert message == "the GPU reported PRETEND_ERROR while the timer waited for the call's work"


@pytest.mark.parametrize("call", [KERNEL, "int"])
def test_ctrl_c(python, call):
    source = f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.05, os.write, (1, b"timing\\n")).start()
        try:
            timeit({call}, seconds=600)
        except KeyboardInterrupt:
            say(held())
    """
    with subprocess.Popen(**python.command(*on_pretend_gpu(source)), stdout=subprocess.PIPE) as job:
        try:
            assert job.stdout.readline() == "timing\n"
            job.send_signal(signal.SIGINT)
            assert job.communicate(timeout=60)[0] == "0\n"
        finally:
            job.kill()


def test_two_threads_take_turns(python):
    first, second = python.pretend("""
        from concurrent.futures import ThreadPoolExecutor
        time_kernel = lambda us: timeit(launch, b"k", us, samples=10, quiet=True).device_ms
        say(*ThreadPoolExecutor(2).map(time_kernel, (1000, 3000)))
    """)
    assert (first, second) == pytest.approx((1, 3))


def test_a_fixed_number_of_samples_is_a_fixed_number_of_calls(python):
    """Or the ranks of a collective would wait for each other for ever."""
    source = """
        def count(microseconds, timer, copies):
            calls = []
            call = lambda: (launch(b"k", microseconds), calls.append(1))
            timer(*[call] * copies, samples=6)
            return len(calls)
        say([[count(us, *how) for how in ((timeit, 1), (compare, 2))] for us in (1, 6000)])
    """
    short, long = python.pretend(source)
    assert short == long
    for fault in ("FAKE_CUPTI_TAKEN", "FAKE_CUPTI_DROPS"):
        assert python.pretend(source, **{fault: "1"}) == [short, long]


def test_compare(python):
    both = python.pretend(f"say(compare(lambda: launch(b'k', 20_000), {KERNEL}, samples=12))")
    assert both["distinguishable"]
    assert 1 < both["ci_low"] <= both["ratio"] <= both["ci_high"]
    assert both["device_ratio"] == pytest.approx(10)
    assert both["line"].startswith("The second is ")
    assert both["line"].endswith("the GPU works 2.00 ms against 20.0 ms")


def test_compare_takes_one_on_the_host(python):
    both = python.pretend(f"say(compare(int, {KERNEL}, seconds=0.05))")
    assert (both["first"]["device"], both["device_ratio"]) == ("host", None)
    assert both["second"]["device_ms"] == pytest.approx(2)
    assert both["line"].startswith("The first is ")
