"""Recordings that begin while the program runs, on a card. benchmarks/attachments.py does more."""

import json
import subprocess
import textwrap

import pytest
from harness import x86_only
from notebooks import check_the_example
from profiled import blamed, guilty, program, python_with, report

pytestmark = pytest.mark.usefixtures("gpu")

MODEL = """
    import time
    import torch

    model = torch.nn.Linear(4096, 4096, device="cuda", dtype=torch.bfloat16)
    x = torch.randn(16384, 4096, device="cuda", dtype=torch.bfloat16)

    def steps(count):
        for _ in range(count):
            model(x).sum().item()
            time.sleep(0.01)  # guilty
    steps(3)
"""


@x86_only
def test_an_attachment_gives_the_line_and_the_operators(gpuscope, start):
    script = program(MODEL + "    print('ready', flush=True)\n    steps(10**9)\n")
    job = start(python_with("torch"), script)
    assert job.stdout.readline() == "ready\n"
    for _ in range(2):
        done = gpuscope.run("profile", "--out", "out", "--pid", str(job.pid), "--duration", "3s")
        assert done.returncode == 0, done.stderr
        assert blamed(report()["findings"][0]) == guilty()
        assert report()["summary"]["flops_per_step"] == pytest.approx(2 * 16384 * 4096**2, rel=0.02)
    assert job.poll() is None


@x86_only
def test_an_attachment_to_torchrun_records_each_rank(gpuscope, start):
    script = program(MODEL + "    print('ready', flush=True)\n    steps(1500)\n")
    job = start(python_with("torch"), "-m", "torch.distributed.run", "--nproc-per-node=2", script)
    assert (job.stdout.readline() + job.stdout.readline()).count("ready") == 2
    done = gpuscope.run("profile", "--out", "out", "--pid", str(job.pid), "--duration", "3s")
    assert done.returncode == 0, done.stderr
    assert [device["rank"] for device in report()["devices"]] == [0, 1]
    assert blamed(report()["findings"][0]) == guilty()
    assert job.wait() == 0


@x86_only
def test_an_attachment_finds_a_kernel_that_was_stuck_before_it(gpuscope, start):
    script = program("""
        import torch

        def train():
            loss = torch.ones(1, device="cuda")
            torch.cuda._sleep(60 * 10**9)
            print("ready", flush=True)
            loss.item()  # guilty
        train()
        """)
    job = start(python_with("torch"), script)
    assert job.stdout.readline() == "ready\n"
    words = ("profile", "--out", "out", "--pid", str(job.pid), "--duration", "5s")
    done = gpuscope.run(*words, env={"GPUSCOPE_HANG_DIVISOR": "5"})
    assert done.returncode == 0, done.stderr
    assert [(x["cause"], blamed(x)) for x in report()["findings"]] == [("hang", guilty())], (
        done.stdout
    )


def test_the_example_notebook_runs(python):
    python_with("torch")
    check_the_example(python)


def test_a_block_may_precede_the_start_of_cuda(python):
    python_with("torch")
    source = """
    with gpuscope.profile(quiet=True) as run:
        import torch
        x = torch.ones(1024, device="cuda")
        for _ in range(30):
            x.neg_()
    say(max(x.calls for x in run.diagnosis.kernels))
    """
    assert python.ask(source) == 30


def test_the_programs_marks_choose_the_window(gpuscope):
    marked = "    with torch.cuda.profiler.profile():\n        steps(50)\n    steps(100)\n"
    command = [python_with("torch"), program(MODEL + marked)]
    done = gpuscope.run("profile", "--out", "out", "--capture-range=cudaProfilerApi", *command)
    assert done.returncode == 0, done.stderr
    assert max(x["calls"] for x in report()["kernels"]) == 50
    assert blamed(report()["findings"][0]) == guilty()


def test_blocks_take_turns_with_timeit_and_pytorchs_profiler(python):
    python_with("torch")
    source = """
    def block():
        with gpuscope.profile(quiet=True) as run:
            steps(30)
        return max(x.calls for x in run.diagnosis.kernels)

    def by_pytorch():
        with torch.profiler.profile() as profiler:
            steps(2)
        return sum(x.device_type.name == "CUDA" for x in profiler.events())

    def resident_mib():
        return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) / 1024

    seen = [block(), timeit(lambda: model(x)).kernels, block(), by_pytorch(), block(), by_pytorch()]
    sizes_mib = [(seen.append(block()), resident_mib())[1] for _ in range(15)]
    say(seen, sizes_mib[-1] - sizes_mib[4])
    """
    command = python.command(textwrap.dedent(MODEL) + textwrap.dedent(source))
    seen, grown_mib = json.loads(subprocess.check_output(**command).splitlines()[-1])
    assert {*seen[0:5:2], *seen[6:]} == {30}
    assert min(seen[1:6:2]) > 0
    assert grown_mib < 10
