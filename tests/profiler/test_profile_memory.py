"""GPU memory by line, leaks and running out of memory, with the fake driver and allocator."""

import signal
import sys
import textwrap
from pathlib import Path

import pytest
from harness import BUILD, fake_libraries, write
from profiled import FAKE_DRIVER, RECORDING, blamed, guilty, profile, report, script, start_profile

MIB, GIB = 1 << 20, 1 << 30
ENV = {
    "LD_LIBRARY_PATH": f"{FAKE_DRIVER['LD_LIBRARY_PATH']}:{BUILD / 'tests/fakes/c10_cuda'}",
    "FAKE_CARD": "NVIDIA H100 80GB HBM3",
}
START = """\
import os, signal, time
from fake_cuda import *
from fake_training import *
start()
def train(model, batch):
    loss = model(batch)  # forward
    model.backward(loss)  # backward
    model.step()  # update
"""
FAILURES = ("out-of-memory", "memory-leak")


def run(gpuscope, source, status=0, **env):
    file = write("train.py", START + textwrap.dedent(source)).resolve()
    done = profile(gpuscope, [sys.executable, str(file)], env={**ENV, **env})
    assert done.returncode == status, done.stderr
    return done


def line_of(mark):
    lines = Path("train.py").read_text().splitlines()
    return next(at for at, text in enumerate(lines, 1) if text.endswith(f"# {mark}"))


def failures(diagnosis=None):
    return [x for x in (diagnosis or report())["findings"] if x["cause"] in FAILURES]


def of_export(gpuscope):
    gpuscope.analyze("out", "--export-trace", "exported.json")
    return gpuscope.analyze("exported.json")


def test_the_peak_is_given_by_line_and_kind(gpuscope):
    source = """
    model = Model(4, 100 * MIB, MIB)  # model
    images = Tensor(7 * MIB)  # images
    for _ in range(12):
        train(model, 50)
    print(allocator.fake_peak(), allocator.fake_reports())
    """
    done = run(gpuscope, source)
    peak, reports = map(int, done.stdout.split()[:2])
    memory = report()["memory"]
    assert (memory["peak_bytes"], memory["capacity_bytes"]) == (peak, 80 * GIB)
    assert [(x["bytes"] // MIB, x["kind"], x["where"]["line"]) for x in memory["at_peak"]][:5] == [
        (800, "optimizer", line_of("update")),
        (600, "activations", line_of("forward")),
        (400, "parameters", line_of("model")),
        (100, "gradients", line_of("backward")),
        (7, "inputs", line_of("images")),
    ]
    assert sum(x["bytes"] for x in memory["at_peak"]) == peak
    assert max(memory["series"]["allocated_bytes"]) == peak
    assert (memory["growth_bytes_per_step"], failures()) == (0, [])
    # PyTorch's own profiler still hears of each block: 18 in a step, and 13 that stay.
    assert reports == 12 * 2 * 18 + 13
    assert "Memory at its peak" in done.stdout + done.stderr
    assert of_export(gpuscope)["memory"]["at_peak"] == memory["at_peak"]


def test_the_largest_batch_fits_and_is_near_the_largest_that_does(gpuscope):
    source = "model = Model(4, 100 * MIB, MIB)\nfor _ in range(12): train(model, 5)"
    run(gpuscope, source)
    # With so small a batch the peak is at the end of the backward pass, and not at its start.
    largest = (79 * GIB - 1300 * MIB) / (12 * MIB)
    assert 0.85 * largest <= 5 * report()["memory"]["largest_batch"]["factor"] <= largest


@pytest.mark.parametrize(
    ("keeps", "growth", "advice"),
    [
        ("kept.append(model(2))", 24 * MIB + 512, "autograd graph"),
        ("kept.append(Tensor(3 * MIB))", 3 * MIB, "keeps a tensor"),
        ("kept = Tensor((step + 1) * 8 * MIB)", 8 * MIB, "made anew"),
    ],
)
def test_a_leak_has_its_growth_and_its_line(gpuscope, keeps, growth, advice):
    source = f"""
    model, kept = Model(4, 10 * MIB, MIB), []
    for step in range(60):
        train(model, 5)
        {keeps}  # guilty
    """
    run(gpuscope, source)
    finding = report()["findings"][0]
    assert (finding["cause"], blamed(finding)) == ("memory-leak", guilty())
    assert advice in finding["fix"]
    assert "the card will be full" in finding["evidence"]
    assert report()["memory"]["growth_bytes_per_step"] == pytest.approx(growth, rel=0.05)


@pytest.mark.parametrize(
    "step",
    [
        pytest.param("train(model, 5); kept.append(Tensor(8 * MIB)); del kept[:-30]", id="ring"),
        pytest.param("train(model, 5); kept += [Tensor(8 * MIB)] if step < 36 else []", id="cache"),
        pytest.param("kept = Tensor((step + 1) * MIB); train(model, step + 1)", id="longer"),
        pytest.param("train(model, 5); kept = [*kept, Tensor(8 * MIB)][: step % 7]", id="epochs"),
        pytest.param("train(model, 5); kept.append(Tensor(512))", id="losses"),
    ],
)
def test_what_levels_off_or_is_tiny_is_no_leak(gpuscope, step):
    run(gpuscope, f"model, kept = Model(4, 10 * MIB, MIB), []\nfor step in range(60): {step}")
    assert failures() == []
    assert report()["memory"]["growth_bytes_per_step"] == 0


@pytest.mark.parametrize(
    ("source", "title", "mark", "figure"),
    [
        (
            "model, kept = Model(4, 10 * MIB, MIB), []\n"
            "while True: kept.append(model(20)); wait()  # guilty",
            "A leak filled",
            "guilty",
            "At train.py:",
        ),
        ("train(Model(40, 10 * MIB, MIB), 100)", "The batch is too large", "forward", "Lower"),
        (
            "model = Model(4, 250 * MIB, MIB)\nfor _ in range(3): train(model, 500)",
            "The batch is too large",
            "forward",
            # The second step has 3,250 MiB that stay, and 6,000 that scale: 92% of 4,942 / 6,000.
            "0.75",
        ),
        (
            # The pass that fails needs 24 GiB, of which it gets to show 8.
            "model = Model(4, MIB, MIB)\nfor length in (10, 10, 2048): train(model, length)",
            "The batch is too large",
            "forward",
            "does not show by how much",
        ),
        (
            "frozen, adapter = Model(6, GIB, MIB), Model(1, MIB, MIB)\n"
            "train(adapter, 1)\ntrain(frozen, 200)",
            "The model is too large",
            "forward",
            "Load it in bf16",
        ),
        ("train(Model(20, 150 * MIB, MIB), 1)", "The model is too large", "update", "11.7 GiB"),
        ("Model(100, 100 * MIB, MIB)  # guilty", "The model is too large", "guilty", "bf16"),
        (
            "train(model := Model(4, MIB, MIB), 1)\nTensor(32 * GIB)  # guilty",
            "One tensor is too large",
            "guilty",
            "chunks",
        ),
        (
            "allocator.fake_limit(8 * GIB, 5 * GIB)\ntrain(Model(4, MIB, MIB), 300)",
            "fragmented",
            "forward",
            "expandable_segments",
        ),
        (
            "data = [Tensor(GIB) for _ in range(3)]\n"
            "more = [Tensor(2 * GIB) for _ in range(3)]  # guilty",
            "keeps too much",
            "guilty",
            "4 GiB",
        ),
    ],
)
def test_the_reason_for_running_out_is_told(gpuscope, source, title, mark, figure):
    # As set_per_process_memory_fraction makes PyTorch say.
    limit = """
launch(b"warm_up", 100)
wait()
allocator.fake_limit(8 * GIB, 0)
OutOfMemoryError.__init__ = lambda own, text: Exception.__init__(own, text + " 8.00 GiB allowed")
"""
    done = run(gpuscope, limit + source, status=1, FAKE_FREE_BYTES=str(70 * GIB))
    finding = report()["findings"][0]
    assert (finding["cause"], finding["where"]["line"]) == ("out-of-memory", line_of(mark))
    assert title in finding["title"]
    assert figure in finding["fix"]
    assert "of the 8 GiB that the program is limited to" in finding["evidence"]
    assert len(failures()) == (2 if "leak" in title else 1)
    assert "Cause: out-of-memory" in done.stdout + done.stderr
    assert failures(of_export(gpuscope)) == failures()


def test_memory_that_is_missing_from_the_card_is_another_processs(gpuscope):
    run(gpuscope, "allocator.fake_limit(2 * GIB, 0)\ntrain(Model(4, MIB, MIB), 256)", status=1)
    (finding,) = failures()
    assert finding["title"] == "Another process holds the card's memory"
    assert "78.2 GiB of the card's 80 GiB" in finding["evidence"]
    assert failures(of_export(gpuscope)) == [finding]


def test_a_card_that_is_full_before_the_first_allocation(gpuscope):
    run(gpuscope, 'raise RuntimeError("CUDA error: out of memory")  # guilty', status=1)
    (finding,) = failures()
    assert (finding["title"], blamed(finding)) == (
        "Another process holds the card's memory",
        guilty(),
    )


@pytest.mark.parametrize("ending", ["", "raise KeyError"])
def test_a_program_that_catches_the_error_has_not_died_of_it(gpuscope, ending):
    source = f"""
    allocator.fake_limit(GIB, 0)
    model, batch = Model(4, MIB, MIB), 512
    for _ in range(12):
        try:
            train(model, batch)
        except OutOfMemoryError:
            batch //= 2
    {ending}
    """
    run(gpuscope, source, status=1 if ending else 0)
    assert failures() == []
    assert any("ran out of memory 3 times" in x for x in report()["warnings"])
    assert report()["memory"]["largest_batch"] is None


def test_a_leak_is_seen_after_a_kill(gpuscope):
    source = """
    model, kept = Model(4, 10 * MIB, MIB), []
    # More blocks than are written one by one.
    for _ in range(40_000):
        Tensor(512)
    for _ in range(100):
        train(model, 5)
        kept.append(Tensor(30 * MIB))  # guilty
        time.sleep(0.01)
    print(allocator.fake_peak(), flush=True)
    time.sleep(1)
    os.kill(os.getpid(), signal.SIGKILL)
    """
    done = run(gpuscope, source, status=-signal.SIGKILL)
    (finding,) = failures()
    assert (finding["cause"], blamed(finding)) == ("memory-leak", guilty())
    assert report()["memory"]["peak_bytes"] == int(done.stdout.split()[0])


def test_a_leak_of_small_blocks_among_many_is_found_in_their_sample(gpuscope):
    source = """
    model, kept = Model(4, GIB, MIB), []
    train(model, 1)
    for _ in range(40_000):
        Tensor(512)
    for _ in range(1500):
        for _ in range(200):
            Tensor(512)
        train(model, 1)
        kept.append(Tensor(MIB // 4))  # guilty
    print(allocator.fake_peak())
    """
    done = run(gpuscope, source)
    (finding,) = failures()
    assert (finding["cause"], blamed(finding)) == ("memory-leak", guilty())
    assert report()["memory"]["peak_bytes"] == int(done.stdout.split()[0])


def test_a_late_peak_has_its_holders_and_a_long_run_stays_small(gpuscope):
    source = """
    model = Model(4, 10 * MIB, MIB)
    for _ in range(400_000):
        Tensor(512)
    train(model, 5)
    first = Tensor(GIB)  # first
    second = Tensor(2 * GIB)  # second
    del first, second
    train(model, 5)
    """
    run(gpuscope, source)
    holders = [(x["bytes"], x["where"]["line"]) for x in report()["memory"]["at_peak"][:2]]
    assert holders == [(2 * GIB, line_of("second")), (GIB, line_of("first"))]
    assert RECORDING.stat().st_size < 2 * MIB


@pytest.mark.parametrize("bursts", [{}, {"GPUSCOPE_BURST_DIVISOR": "1000"}])
def test_any_cuda_program_has_its_allocation_calls(gpuscope, bursts):
    source = """
    while True:
        scratch = allocate(1 << 20)
        launch(b"solve", 200)
        wait()
        free(scratch)
        if not allocate(255 << 20):  # guilty
            sys.exit(3)
    """
    assert profile(gpuscope, script(source), env={**ENV, **bursts}).returncode == 3
    assert [(x["cause"], blamed(x)) for x in failures()] == [(x, guilty()) for x in FAILURES]
    memory = report()["memory"]
    assert (memory["counted_by"], memory["peak_bytes"]) == ("cuda", (317 * 255 + 1) * MIB)
    assert {x["kind"] for x in memory["at_peak"]} == {"other"}


def test_jaxs_preallocation_is_not_use(gpuscope):
    source = """
    allocate(60 << 30)
    for _ in range(20):
        launch(b"XlaModule:add", 200)
        launch(b"input_reduce_fusion", 200)
        wait()
    message = "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 128.00GiB."
    raise RuntimeError(message)  # guilty
    """
    assert profile(gpuscope, script(source), env=ENV).returncode == 1
    memory, (finding,) = report()["memory"], failures()
    assert (memory["peak_bytes"], memory["reserved_bytes"]) == (None, 60 * GIB)
    assert (blamed(finding), finding["title"]) == (guilty(), "One tensor is too large for the card")
    assert "A request for 128 GiB failed" in finding["evidence"]
    assert of_export(gpuscope)["memory"]["peak_bytes"] is None


def test_another_librarys_memory_is_no_room_for_the_batch(gpuscope):
    source = """
    allocate(20 * GIB)
    allocate(32 * GIB)  # PyTorch's own share, which the fake allocator does not ask for.
    model = Model(4, 2 * GIB, MIB)
    for _ in range(12):
        train(model, 5)
    """
    run(gpuscope, source)
    # The weights, two states for each, and the first gradient take 26 GiB.
    largest = (79 - 20 - 26) * GIB / (12 * MIB)
    assert 0.85 * largest <= 5 * report()["memory"]["largest_batch"]["factor"] <= largest


def test_outputs_that_are_joined_after_the_loop_are_no_leak(gpuscope):
    source = """
    model, outputs = Model(4, 10 * MIB, MIB), []
    for _ in range(60):
        model(5)
        outputs.append(Tensor(MIB))  # collected
        wait()
    joined = Tensor(60 * MIB)
    """
    run(gpuscope, source)
    assert failures() == []
    assert any(f"card at train.py:{line_of('collected')} " in x for x in report()["warnings"])


def test_data_that_is_prepared_before_the_training_is_no_leak(gpuscope):
    source = """
    model, data = Model(4, 10 * MIB, MIB), []
    for _ in range(100):
        data.append(Tensor(8 * MIB))
        launch(b"decode", 1000)
        launch(b"resize", 1000)
        wait()
    for _ in range(12):
        train(model, 5)
    """
    run(gpuscope, source)
    assert failures() == []


@pytest.mark.parametrize(("count", "titles"), [(20, []), (90, ["keeps too much"])])
def test_buffers_that_are_set_up_in_a_loop_are_no_leak(gpuscope, count, titles):
    source = f"""
    for _ in range({count}):
        if not allocate(1 << 30):
            sys.exit(3)
    launch(b"solve", 5000)
    wait()
    """
    profile(gpuscope, script(source), env=ENV)
    assert [x["title"] for x in failures()] == [f"The program {x} on the card" for x in titles]


def test_a_program_that_keeps_asking_for_room_leaves_a_small_file(gpuscope):
    source = """
    allocator.fake_limit(GIB, 0)
    train(Model(4, MIB, MIB), 1)
    for _ in range(50_000):
        allocator.fake_tensor(2 * GIB, False)
    Tensor(3 * GIB)  # guilty
    """
    run(gpuscope, source, status=1)
    (finding,) = failures()
    assert (blamed(finding), finding["evidence"][:26]) == (guilty(), "A request for 3 GiB failed")
    assert RECORDING.stat().st_size < MIB / 4


def test_a_delay_misses_nothing_of_pytorchs(gpuscope):
    source = """
    model = Model(4, 100 * MIB, MIB)  # model
    time.sleep(1.5)
    for _ in range(40):
        train(model, 5)
        time.sleep(0.01)
    print(allocator.fake_peak())
    """
    file = write("train.py", START + textwrap.dedent(source)).resolve()
    done = profile(gpuscope, [sys.executable, str(file)], "--delay", "1", env=ENV)
    memory = report()["memory"]
    assert (memory["peak_bytes"], failures()) == (int(done.stdout.split()[0]), [])
    (weights,) = (x for x in memory["at_peak"] if x["kind"] == "parameters")
    assert (weights["bytes"], weights["where"]["line"]) == (400 * MIB, line_of("model"))


def test_the_rank_that_ran_out_is_described_though_another_is_fuller(gpuscope):
    source = """
    is_second = os.environ["OMPI_COMM_WORLD_RANK"] == "1"
    model = Model(4, MIB if is_second else GIB, MIB)
    for _ in range(8):
        train(model, 5)
    if is_second:
        allocator.fake_limit(79 * GIB, 0)
        Tensor(200 * GIB)  # guilty
    """
    file = write("train.py", START + textwrap.dedent(source)).resolve()
    places = ({"OMPI_COMM_WORLD_RANK": x, "OMPI_COMM_WORLD_SIZE": "2"} for x in "01")
    jobs = [start_profile(gpuscope, [sys.executable, str(file)], env=ENV | x) for x in places]
    messages = [job.communicate(timeout=100)[1] for job in jobs]
    assert [job.returncode for job in jobs] == [0, 1], messages
    for diagnosis in (gpuscope.analyze("out"), of_export(gpuscope)):
        (finding,) = failures(diagnosis)
        assert (diagnosis["memory"]["rank"], blamed(finding)) == (1, guilty())
        assert finding["evidence"].startswith("A request for 200 GiB failed on rank 1")


def with_nvml(gpuscope, used_mib, ending, *flags):
    """The program is alone on the card, and holds that much that no recorded call has allocated."""
    source = f"""
    with open("new", "w") as users:
        users.write(f"compute {{os.getpid()}} {used_mib}\\nused {used_mib}")
    os.rename("new", "users")
    for _ in range(200):
        launch(b"work", 10_000)
        wait()
    {ending}
    """
    write("users", "used 0")
    nvml = {**fake_libraries("traced", "nvml", cuda_version=None), "FAKE_CARD_USERS": "users"}
    profile(gpuscope, script(source), *flags, env=ENV | nvml)
    return report()["memory"]


@pytest.mark.parametrize(
    ("used_mib", "titles"), [(80_000, ["The card ran out of memory"]), (40_000, [])]
)
def test_without_allocations_only_a_full_card_counts_as_running_out(gpuscope, used_mib, titles):
    memory = with_nvml(gpuscope, used_mib, "sys.exit(1)")
    assert (memory["counted_by"], memory["peak_bytes"]) == ("nvml", None)
    assert memory["reserved_bytes"] == used_mib * MIB
    assert [x["title"] for x in failures()] == titles


def test_what_was_allocated_before_a_delay_leaves_the_peak_unknown(gpuscope):
    memory = with_nvml(gpuscope, 40_000, "allocate(1 << 20)", "--delay", "500ms")
    assert (memory["counted_by"], memory["peak_bytes"]) == ("cuda", None)
    assert memory["reserved_bytes"] == 40_000 * MIB


@pytest.mark.parametrize(
    "step",
    [
        pytest.param(
            "for _ in range(4):\n"
            "        model.backward(model(5))\n"
            "        del model.gradients[4:]\n"
            "    model.step()",
            id="accumulation",
        ),
        pytest.param(
            "train(model, 5)\n    if step % 10 == 9:\n"
            "        kept = [(model(20), Tensor(4 * MIB))[1] for _ in range(8)]",
            id="evaluation",
        ),
        pytest.param(
            "Tensor(512)\n    kept = model(step + 1)\n    wait()",
            id="kv-cache",
        ),
    ],
)
def test_common_healthy_loops_have_no_leak(gpuscope, step):
    run(gpuscope, f"model = Model(4, 10 * MIB, MIB)\nfor step in range(60):\n    {step}")
    assert report()["memory"]["peak_bytes"] > 40 * MIB
    assert failures() == []
