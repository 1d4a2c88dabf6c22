"""`gpuscope.profile()`, `analyze()`, `step()` and `%%gpuscope`, on the fake driver."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from harness import BUILD, CAPTURES, ROOT, fake_libraries, holds, until, write
from notebooks import check_the_example, executed
from profiled import FAKE_DRIVER, blamed, guilty, report
from test_profile_operators import MODEL, WITH_PYTORCH
from timed import H100

LOOP = """
from fake_cuda import *
start()

def train(steps=40):
    for _ in range(steps):
        launch(b"work", 2000)
        wait()
        time.sleep(0.01)  # guilty
"""
CARD = {**FAKE_DRIVER, **H100}
PROGRAM = "timed_program.py"


def run(python, source, **variables):
    command = python.command(LOOP + textwrap.dedent(source), {**CARD, **variables})
    return subprocess.run(**command, capture_output=True, timeout=200, check=False)


def said(python, source, **variables):
    done = run(python, source, **variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_a_block_prints_its_headline_and_has_typed_objects(python):
    source = """
    launch(b"before", 10)
    with gpuscope.profile(out="out") as run:
        train()
    launch(b"after", 10)
    finding = run.diagnosis.findings[0]
    assert type(finding.where) is gpuscope.report.Where
    assert gpuscope.analyze(run.folder).findings == run.diagnosis.findings
    say(finding.cause, finding.where.line, [x.name for x in run.diagnosis.kernels], detachments())
    """
    done = run(python, source)
    assert json.loads(done.stdout) == ["host-stall", guilty(PROGRAM)[1], ["work"], 1], done.stderr
    labels = [x.split(":")[0] for x in done.stderr.splitlines() if not x.startswith("Warning")]
    assert labels == ["GPU", "Cause", "Where", "Fix", "Gain", "Report"]
    assert (report()["kernels"][0]["calls"], report()["missing"]) == (40, [])


def test_a_headline_with_no_finding_after_it_ends_at_its_gain(python):
    source = """
    with gpuscope.profile() as run:
        launch(b"work", 1000)
        wait()
    say(run.diagnosis.findings, run.diagnosis.headline)
    """
    findings, headline = said(python, source)
    labels = [x.split(":")[0] for x in headline.splitlines()]
    assert (findings, labels) == ([], ["GPU", "Cause", "Where", "Fix", "Gain"])


def test_it_decorates_a_function_with_or_without_arguments(python):
    source = """
    @gpuscope.profile
    def twice(x):
        train(5)
        return 2 * x

    @gpuscope.profile(quiet=True)
    def down(x):
        train(3)
        return x and down(x - 1)

    say(twice(21), down(1), [f.run.diagnosis.kernels[0].calls for f in (twice, down)])
    """
    assert said(python, source) == [42, 0, [5, 6]]


def test_an_exception_passes_through_unchanged_and_the_recording_is_kept(python):
    source = """
    error = KeyboardInterrupt("mine")
    try:
        with gpuscope.profile(out="out") as run:
            train()
            raise error
    except KeyboardInterrupt as caught:
        say(caught is error, caught.__context__, run.diagnosis.findings[0].cause)
    """
    assert said(python, source) == [True, None, "host-stall"]
    assert blamed(report()["findings"][0]) == guilty(PROGRAM)


def test_blocks_repeat_beside_timeit_with_no_growth(python):
    source = """
    def use():
        status = open("/proc/self/status").read()
        resident_kib = int(status.split("RssAnon:")[1].split()[0])
        return resident_kib, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))

    uses, kernels = [], []
    for round in range(14):
        if round in (1, 2):
            kernels.append(timeit(lambda: launch(b"work", 20), samples=5).kernels)
        with gpuscope.profile(quiet=True) as run:
            for _ in range(300):
                launch(b"work", 20)
        assert run.diagnosis.kernels[0].calls == 300
        uses.append(use())
    say(kernels, [last - first for first, last in zip(uses[4], uses[-1])])
    """
    kernels, (grown_kib, threads, descriptors) = said(python, source)
    assert kernels == [1, 1]
    assert grown_kib < 1024
    assert (threads <= 1, descriptors) == (True, 0)


def test_step_marks_steps_in_a_block_and_under_the_command(python, gpuscope):
    source = """
    def marked():
        for _ in range(12):
            train(3)
            gpuscope.step()
    gpuscope.step()
    if "GPUSCOPE_RECORDER" in os.environ:
        marked()
    else:
        with gpuscope.profile(out="out"):
            marked()
    """
    assert run(python, source).returncode == 0
    in_block = report()["step"]
    command = python.command(LOOP + textwrap.dedent(source), FAKE_DRIVER)
    gpuscope.run("profile", "--out", "out", "--", *command["args"], env=command["env"])
    assert (in_block["count"], report()["step"]["count"]) == (11, 12)
    assert in_block["found_by"] == report()["step"]["found_by"]


def test_what_cannot_be_done_raises_before_the_block(python):
    source = """
    def refusal(action):
        try:
            action()
        except gpuscope.Error as error:
            return str(error)

    open("file", "w").close()
    unwritable = refusal(gpuscope.profile(out="file/out").__enter__)
    with gpuscope.profile(quiet=True) as run:
        with gpuscope.profile() as inner:
            inside = [refusal(lambda: inner.diagnosis), refusal(lambda: run.diagnosis)]
        train(2)
    assert run.diagnosis.kernels[0].calls == 2
    say(unwritable, *inside, refusal(lambda: gpuscope.analyze("absent.json")))
    """
    unwritable, nested, early, absent = said(python, source)
    assert "file/out" in unwritable
    assert "already" in nested
    assert "not ended" in early
    assert "absent.json" in absent


def test_under_the_command_a_block_runs_unprofiled_and_the_run_is_whole(python, gpuscope):
    command = python.command(LOOP + "with gpuscope.profile():\n    train()\n", CARD)
    done = gpuscope.run("profile", "--out", "out", "--", *command["args"], env=command["env"])
    assert "this block is not profiled, as another profiler" in done.stderr
    assert (done.returncode, report()["kernels"][0]["calls"]) == (0, 40)


def test_cupti_is_detached_after_any_block_until_a_collective_has_run(python):
    source = """
    counts = []
    for kernel in (None, b"work", b"ncclDevKernel_AllReduce", b"work"):
        with gpuscope.profile(quiet=True):
            kernel and launch(kernel, 10)
        counts.append(detachments())
    say(counts)
    """
    assert said(python, source) == [1, 2, 2, 2]


def test_a_block_is_kept_when_its_process_is_killed(python):
    source = """
    with gpuscope.profile(out="out"):
        train()
        os.kill(os.getpid(), signal.SIGKILL)
    """
    assert run(python, source).returncode == -9
    until(Path("out/report.json").exists)
    assert blamed(report()["findings"][0]) == guilty(PROGRAM)


def test_analyze_gives_every_key_of_the_json_and_writes_nothing(python, gpuscope):
    capture = min(CAPTURES.glob("*.gpuscope.gz"))
    typed = said(python, f"say(dataclasses.asdict(gpuscope.analyze({str(capture)!r})))")
    assert os.listdir() == [PROGRAM]
    assert typed.pop("headline").splitlines()[-1].startswith("Gain:")
    assert typed.pop("page").startswith("<!")
    assert holds(typed, gpuscope.analyze(capture))


def test_the_classes_follow_the_schema():
    script = ROOT / "scripts/diagnosis_classes.py"
    written = subprocess.check_output([sys.executable, script], encoding="utf-8")
    assert written == (ROOT / "python/gpuscope/report.py").read_text(encoding="utf-8")


def test_a_finding_names_the_cell_and_its_line(python):
    loop = "for _ in range(40):\n    launch(b'<b>work', 2000)\n    wait()\n    time.sleep(0.01)\n"
    cells = [
        "import gpuscope, time" + LOOP,
        f"%%gpuscope mine\n\n{loop}6 * 7",
        "%%gpuscope failed\ntrain()\nraise KeyError('mine')",
        "print(mine.findings[0].where.file, mine.findings[0].where.line, failed.findings[0].cause)",
        "%%gpuscope --fast\npass",
    ]
    _, own, called, printed, refused = executed(python, cells, CARD)
    assert "Where: Cell In[2]:6 " in own[0]["data"]["text/plain"]
    assert "<b>work" not in own[0]["data"]["text/html"]
    assert own[1]["data"]["text/plain"] == "42"
    assert "Where: Cell In[1]:9 (train)" in called[0]["data"]["text/plain"]
    assert (called[1]["ename"], called[1]["evalue"]) == ("KeyError", "'mine'")
    assert printed[0]["text"] == "Cell In[2] 6 host-stall\n"
    assert "--fast" in str(refused)


# As much of PyTorch as the example calls.
EXAMPLES_TORCH = """
from types import SimpleNamespace as Holding
from fake_cuda import launch, start, wait
start()
def linear(x):
    launch(b"gemm", 1500)
    return Holding(sum=lambda: Holding(item=wait))
bfloat16, randn, nn = None, lambda *_, **__: None, Holding(Linear=lambda *_, **__: linear)
"""


def test_the_example_notebook_runs(python):
    write("torch.py", EXAMPLES_TORCH)
    check_the_example(python, CARD)


def with_pytorch(python, source):
    libraries = f"{CARD['LD_LIBRARY_PATH']}:{fake_libraries('kineto')['LD_LIBRARY_PATH']}"
    source = textwrap.dedent(MODEL) + textwrap.dedent(source)
    return said(python, source, **WITH_PYTORCH, LD_LIBRARY_PATH=libraries)


def test_pytorchs_profiler_is_kept_from_cupti_within_a_block_alone(python):
    source = """
    import ctypes
    prepare, reached = ctypes.CDLL("libtorch_cpu.so.1").fake_prepare_kineto, []
    fake.while_preparing = lambda: reached.append(prepare())
    with gpuscope.profile() as run:
        train(20, until=lambda: fake.windows)
    say(reached[0], prepare(), sorted({x.name for x in run.diagnosis.ops}))
    """
    assert with_pytorch(python, source) == [0, 1, ["aten::mm", "aten::relu"]]


def test_a_block_ends_as_the_program_starts_pytorchs_profiler(python):
    source = """
    with gpuscope.profile() as run:
        train(20, until=lambda: fake.windows)
        with torch.autograd.profiler.profile():
            left = [detachments(), held()]
    say(left, run.diagnosis.warnings)
    """
    left, warnings = with_pytorch(python, source)
    assert left == [1, 0]
    assert any("the program started PyTorch's profiler" in x for x in warnings)


@pytest.mark.parametrize("shapes", [True, False])
def test_a_first_block_gives_way_to_a_profiler_that_precedes_its_launches(python, shapes):
    source = f"""
    with gpuscope.profile(quiet=True, shapes={shapes}), torch.autograd.profiler.profile():
        left = [detachments(), held()]
    say(left)
    """
    assert with_pytorch(python, source) == [1, 0]


def test_a_block_ends_the_tracing_of_graphs_in_several_contexts(python):
    source = """
    with gpuscope.profile(quiet=True):
        launch_graph_in_second_context(300_000)
        launch_graph(1, 10)
    say(detachments(), held())
    """
    assert said(python, source) == [1, 0]


@pytest.mark.parametrize("ending", ["while held(): launch_graph(1, 1000); wait()", "pass"])
def test_tracing_ends_after_a_failure_beside_a_graph(python, ending):
    source = f"""
    signal.alarm(60)
    with gpuscope.profile(quiet=True):
        launch_graph(1, 500_000)
        fail_to_flush()
        flushed = cupti_flushes()
        while cupti_flushes() == flushed:
            time.sleep(0.01)
        {ending}
    say(held())
    """
    assert said(python, source) == 0


def test_a_profiler_beside_pytorch_is_not_displaced(python):
    source = f"""
    import ctypes, types
    sys.modules["torch.autograd.profiler"] = types.SimpleNamespace(_is_profiler_enabled=False)
    for name in ("cupti_name/libcupti.so.13", "profiler/libprofiler.so.1"):
        ctypes.CDLL("{BUILD}/tests/fakes/" + name)
    with gpuscope.profile(quiet=True) as run:
        train(2)
    say(detachments(), any("another profiler" in x for x in run.diagnosis.warnings))
    """
    assert said(python, source, FAKE_CUPTI_TAKEN="1") == [0, True]


def test_a_function_that_returns_before_its_work_is_refused(python):
    source = """
    def generator(): yield
    async def coroutine(): pass
    async def both(): yield
    def is_refused(function):
        try:
            gpuscope.profile(function)
        except TypeError:
            return True
    say([is_refused(x) for x in (generator, coroutine, both)])
    """
    assert said(python, source) == [True] * 3


def test_a_watcher_that_is_killed_is_named(python):
    source = """
    with gpuscope.profile(quiet=True) as run:
        run._watcher.process.kill()
    """
    assert "its watching process was ended by signal 9" in str(run(python, source).stderr)
