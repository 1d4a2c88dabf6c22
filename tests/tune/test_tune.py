"""The whole command, on a fake PyTorch whose matmul takes 8 ms, or 2 ms in tf32."""

import json
import os
import shlex
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from harness import ROOT, refusal, until, write
from profiled import FAKE_DRIVER, script
from sandboxed import snapshot
from tuned import apply_patch, processes_of, trial, tune, tuned, tuning

FAKE_TORCH = {
    **FAKE_DRIVER,
    "PYTHONPATH": f"{ROOT / 'tests/fakes/tunable'}:{FAKE_DRIVER['PYTHONPATH']}",
}
TF32 = 'torch.set_float32_matmul_precision("high")'


def training(step="", start="", steps=10**9, name="train.py"):
    source = f"""\
import os
import time

import torch

{textwrap.dedent(start)}
model = torch.nn.Module()
optimizer = torch.optim.Optimizer(model.parameters(), {{}})
for step in range(int(os.environ.get("STEPS", {steps}))):
    loss = torch.Tensor([sum(model(torch.rand(8)).values)])
{textwrap.indent(textwrap.dedent(step), "    ")}
    loss.backward()
    optimizer.step()
"""
    return [sys.executable, str(write(name, source).resolve())]


def seconds_of(command, **variables):
    env = {**os.environ, **FAKE_TORCH, "STEPS": "1000", **variables}
    return float(subprocess.check_output(command, env=env).split()[-2])


def start_tune(gpuscope, command):
    Path("tmp").mkdir()
    env = {**os.environ, **FAKE_TORCH, "TMPDIR": str(Path("tmp").resolve())}
    words = [gpuscope.path, "tune", "--out", "out", "--", *command]
    return subprocess.Popen(words, env=env, stdout=subprocess.DEVNULL, start_new_session=True)


def test_the_patch_gives_the_speedup_that_is_reported_without_gpuscope(gpuscope):
    command = training("torch.cuda.empty_cache()", "torch.autograd.set_detect_anomaly(True)")
    source = Path("train.py").read_text()
    done = tune(gpuscope, command, "--json", env=FAKE_TORCH)
    assert done.returncode == 0, done.stderr
    report = tuning()
    assert json.loads(done.stdout) == report
    assert report["kept"] == ["no-anomaly-detection", "no-empty-cache", "tf32"]
    assert report["speedup"] == pytest.approx((30 + 8 + 8) / 2)
    assert (report["confirmed"], report["agrees"], report["lowers_precision"]) == (True, True, True)
    assert trial(report, "no-anomaly-detection")["speedup"] == pytest.approx(46 / 16)
    assert trial(report, "no-anomaly-detection")["error"] == 0
    assert trial(report, "tf32")["error"] == pytest.approx(2e-4)
    assert report["warnings"] == []
    assert "23.0× faster with" in done.stderr

    assert Path("train.py").read_text() == source
    before_s = seconds_of(command)
    (line,) = (x for x in done.stderr.splitlines() if x.startswith("Apply:"))
    subprocess.run(shlex.split(line)[1:], check=True)
    assert before_s / seconds_of(command) == pytest.approx(report["speedup"])
    assert TF32 in Path("train.py").read_text()

    again = tuned(gpuscope, command, env=FAKE_TORCH)
    assert (again["speedup"], again["kept"], again["patch"]) == (1, [], None)
    assert not Path("out/tune.patch").exists()
    assert len(list(Path("out/earlier").glob("*/tune.patch"))) == 1


def test_exact_leaves_out_what_lowers_the_precision(gpuscope):
    report = tuned(gpuscope, training("torch.cuda.empty_cache()"), "--exact", env=FAKE_TORCH)
    assert (report["kept"], report["speedup"]) == (["no-empty-cache"], pytest.approx(2))
    assert not any(x["lowers_precision"] for x in [report, *report["trials"]])
    assert report["error"] == 0


def test_changes_that_alter_the_results_are_rejected(gpuscope):
    start = """
        import gc

        class Garbage:
            def __init__(self):
                self.cycle = self

            def __del__(self):
                model.weight.mul_(torch.Tensor([1.0001] * 8))
                torch.work(0.008)

        gc.disable()
        """
    step = """
        loss.values[0] *= 1.1 if torch.fake.has_tf32 else 1
        Garbage()
        gc.collect()
        """
    command = training(step, start)
    report = tuned(gpuscope, command, env=FAKE_TORCH)
    for change in ("tf32", "no-gc-collect"):
        row = trial(report, change)
        assert row["speedup"] > 1.5
        assert (row["agrees"], row["kept"], row["reason"]) == (False, False, "its results differ")
    assert (report["speedup"], report["patch"]) == (1, None)


@pytest.mark.parametrize("slow_steps", [24, 60])
def test_a_slow_start_is_no_part_of_the_speedup(gpuscope, slow_steps):
    step = f"torch.work(0.045 * (step < {slow_steps} and not torch.fake.has_tf32))"
    report = tuned(gpuscope, training(step), env=FAKE_TORCH)
    assert (report["original"]["step_ms"], report["speedup"]) == pytest.approx((8, 4))


@pytest.mark.parametrize("period", [100, 200])
def test_slow_steps_that_come_back_are_timed(gpuscope, period):
    report = tuned(
        gpuscope, training(f"torch.work(0.045 * (step % {period} < 24))"), env=FAKE_TORCH
    )
    stall_ms = 45 * 24 / period
    expected = (8 + stall_ms) / (2 + stall_ms)
    assert trial(report, "tf32")["speedup"] == pytest.approx(expected, rel=0.1)


def test_results_that_differ_from_run_to_run_are_never_called_the_same(gpuscope):
    step = """
        loss.values[0] *= 2 ** (os.urandom(1)[0] / 8)
        torch.cuda.empty_cache()
        """
    done = tune(gpuscope, training(step), env=FAKE_TORCH)
    report = tuning()
    assert trial(report, "tf32")["reason"] == "its results could not be compared"
    assert report["kept"] == ["no-empty-cache"]
    assert {x["agrees"] for x in [report, *report["trials"]]} == {None}
    assert "could not be compared" in done.stdout
    assert "same" not in done.stdout


def test_a_checkpoint_that_the_first_step_overwrites_is_unharmed(gpuscope, tmp_path_factory):
    step = """
        if step == 0:
            assert open("project/model.pt").read() == "weeks of training"
            assert os.environ["WANDB_MODE"] == "disabled"
            open("project/model.pt", "w").write("one step")
            os.remove("project/older.pt")
            os.mkdir("project/logs")
        """
    command = training(step, name="project/train.py")
    write("project/model.pt", "weeks of training")
    write("project/older.pt", "days of training")
    before, temporary = snapshot(Path("project")), tmp_path_factory.mktemp("temporary")
    env = {**FAKE_TORCH, "TMPDIR": str(temporary), "PYTHONDONTWRITEBYTECODE": ""}
    assert tuned(gpuscope, command, env=env)["kept"] == ["tf32"]
    assert snapshot(Path("project")) == before
    assert list(temporary.iterdir()) == []
    assert sorted(os.listdir()) == ["out", "project"]


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        ("raise KeyError('a-secret')", "the run crashed with KeyError"),
        ("raise RuntimeError('CUDA out of memory.')", "the run ran out of memory"),
        ("os.abort()", "the run was ended by signal 6"),
        ("raise SystemExit", "the run ended before enough steps were timed"),
        ("time.sleep(1000)", "the run hung"),
    ],
)
def test_a_trial_that_fails_is_a_row_and_leaves_no_process(gpuscope, failure, reason):
    step = f"""
        torch.cuda.empty_cache()
        if torch.fake.has_tf32:
            if os.fork() == 0:
                os.setsid()
                time.sleep(1000)
            {failure}
        """
    command = training(step)
    report = tuned(gpuscope, command, env=FAKE_TORCH)
    row = trial(report, "tf32")
    assert row["reason"].startswith(reason)
    assert (row["speedup"], row["agrees"], row["kept"]) == (None, None, False)
    assert report["kept"] == ["no-empty-cache"]
    assert processes_of(command[-1]) == []
    assert "a-secret" not in json.dumps(report)


def waiting_in_tf32():
    os.mkfifo("fifo")
    step = """
        if torch.fake.has_tf32:
            open("fifo", "w").write("x")
            time.sleep(1000)
        """
    return training(step, "torch.autograd.set_detect_anomaly(True)")


def await_trial(running):
    with open(os.open("fifo", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as fifo:
        until(lambda: fifo.read(1) or running.poll() is not None)


def test_ctrl_c_reports_what_was_proved_so_far(gpuscope):
    command = waiting_in_tf32()
    with start_tune(gpuscope, command) as running:
        await_trial(running)
        os.killpg(running.pid, signal.SIGINT)
    assert running.returncode == -signal.SIGINT
    report = tuning()
    assert (report["kept"], report["stopped_by"]) == (["no-anomaly-detection"], "signal")
    assert (report["speedup"], report["confirmed"]) == (pytest.approx(38 / 8), False)
    assert (processes_of(command[-1]), os.listdir("tmp")) == ([], [])
    apply_patch()


def test_nothing_is_left_when_gpuscope_is_killed(gpuscope):
    command = waiting_in_tf32()
    with start_tune(gpuscope, command) as running:
        await_trial(running)
        running.kill()
    until(lambda: not processes_of(command[-1]) and not os.listdir("tmp"))


def test_a_script_outside_the_current_folder_and_an_inherited_variable(gpuscope, monkeypatch):
    step = 'torch.work(0.008 if os.environ.get("CUDA_LAUNCH_BLOCKING") else 0)'
    command = training(step, name="my project/my train.py")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    report = tuned(gpuscope, command, "--exact", env={**FAKE_TORCH, "CUDA_LAUNCH_BLOCKING": "1"})
    assert report["kept"] == ["unset-CUDA_LAUNCH_BLOCKING"]
    apply_patch(report["patch"]["file"], report["patch"]["folder"])
    assert seconds_of(command, CUDA_LAUNCH_BLOCKING="1") == pytest.approx(8)


def test_inference_is_timed_by_its_calls_and_compared_by_its_outputs(gpuscope):
    source = "import torch\nmodel = torch.nn.Module()\nwhile True:\n    model(torch.rand(8))\n"
    report = tuned(gpuscope, [sys.executable, write("serve.py", source)], env=FAKE_TORCH)
    assert (report["kept"], report["speedup"]) == (["tf32"], pytest.approx(4))
    original = report["original"]
    assert (original["steps_counted_by"], original["compared"]) == ("forward", "outputs")


def test_a_program_that_ends_early_and_is_slow_to_exit_is_timed(gpuscope):
    start = "import atexit\nif torch.fake.has_tf32: atexit.register(time.sleep, 1000)"
    report = tuned(gpuscope, training(start=start, steps=200), "--budget", "1h", env=FAKE_TORCH)
    assert (report["kept"], report["speedup"]) == (["tf32"], pytest.approx(4))


def test_another_program_gets_variables_and_no_claim_about_its_results(gpuscope):
    source = """
        while True:
            launch(b"solve", 5000)
            wait()
            time.sleep(0.05 if os.environ.get("CUDA_LAUNCH_BLOCKING") else 0)
        """
    done = tune(gpuscope, script(source), env={**FAKE_DRIVER, "CUDA_LAUNCH_BLOCKING": "1"})
    report = tuning()
    assert report["variables"] == [{"name": "CUDA_LAUNCH_BLOCKING", "value": None}]
    assert (report["agrees"], report["patch"]) == (None, None)
    assert report["speedup"] > 2
    assert "Apply: unset CUDA_LAUNCH_BLOCKING\n" in done.stdout


def test_a_program_with_no_loop_is_told_so_after_one_run(gpuscope):
    os.mkfifo("runs")
    reader = os.open("runs", os.O_RDONLY | os.O_NONBLOCK)
    command = training('open("runs", "w").write("x")', steps=1)
    assert "has no loop" in refusal(tune(gpuscope, command, env=FAKE_TORCH))
    assert os.read(reader, 10) == b"x"
    os.close(reader)


def test_a_program_that_fails_by_itself_shows_its_last_lines(gpuscope):
    done = tune(gpuscope, training("open('data.bin')"), env=FAKE_TORCH)
    assert done.returncode == 2
    assert "No such file or directory: 'data.bin'" in done.stderr
    assert done.stderr.endswith("crashed with FileNotFoundError before any change was tried.\n")


def test_a_budget_that_ends_before_the_loop_is_named(gpuscope):
    command = training(start="time.sleep(1000)")
    assert "--budget" in refusal(tune(gpuscope, command, "--budget", "1s", env=FAKE_TORCH))
    assert processes_of(command[-1]) == []


def test_bad_usage_runs_nothing(gpuscope):
    assert "name the program" in refusal(gpuscope.run("tune"))
    assert "more than 0" in refusal(tune(gpuscope, ["true"], "--budget", "0"))
    assert "no kernel" in refusal(tune(gpuscope, ["true"]))
    assert tune(gpuscope, ["no-such-program"]).returncode == 127
    write("out/tune.patch", "the user's own")
    assert "not a file that this command wrote" in refusal(tune(gpuscope, ["true"]))
