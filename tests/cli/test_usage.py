"""Flags, the terminal, interruptions and the results folder."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BRIEF, refusal, until, valid

ON_CPU = ("--device", "cpu")


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("bench --only bandwith", "did you mean bandwidth?"),
        ("bench --skip pcie,gem", "did you mean gemm?"),
        ("bench --only network", "choose bandwidth, pcie"),
        ("bench --only ,", "--only names no section"),
        ("bench --only gemm --skip gemm", "leaves no section"),
        ("bench --preset qiuck", "did you mean quick?"),
        ("bench --device tpu", "choose auto, cpu, all or cuda:N"),
        ("bench --device cuda:-1", "choose auto, cpu, all or cuda:N"),
        ("bench --device cuda:99999999999", "choose auto, cpu, all or cuda:N"),
        ("bench --iters 0", "from 1 to"),
        ("bench --iters-light -3", "from 1 to"),
        ("bench --iters-heavy 1.5", "whole number"),
        ("bench --iters", "see --help"),
        ("bench --llm-seq 512,0", "from 1 to 131072"),
        ("bench --llm-seq=-512", "from 1 to 131072"),
        ("bench --llm-seq 512 99999999999999999999", "from 1 to 131072"),
        ("bench --llm-seq ,", "names no length"),
        ("bench --sdp flush", "did you mean flash?"),
        ("bench --search-max-ms 0", "from 1 to 60000"),
        ("bench --search-max-trials 1e9", "from 1 to 1000"),
        ("bench --burn 0", "from 1s to 7d"),
        ("bench --burn=-5m", "from 1s to 7d"),
        ("bench --burn 10ms", "from 1s to 7d"),
        ("bench --burn 1h30", "from 1s to 7d"),
        ("bench --burn 8d", "from 1s to 7d"),
        ("bench --burn nan", "from 1s to 7d"),
        ("report", "FILE is required"),
        ("report nowhere.json", "does not exist"),
        ("compare a.json", "B is required"),
        ("compare a b --max-regression 0.05", "as in 5%"),
        ("compare a b --max-regression lots", "as in 5%"),
        ("compare a b --skip gem", "did you mean gemm?"),
        ("bench --presets quick", "did you mean --preset?"),
        ("bench quick", "follows no flag"),
        ("bnech", "did you mean bench?"),
        ("", "name a command"),
    ],
)
def test_bad_usage_gets_one_sentence_and_writes_nothing(gpuscope, arguments, remedy):
    assert remedy in refusal(gpuscope.run(*arguments.split()))
    assert not list(Path().iterdir())


@pytest.mark.parametrize("out", ["/proc/nowhere", "/proc", "a-file", "a-file/below", "taken", ""])
def test_an_unwritable_folder_is_found_before_measuring(gpuscope, out):
    Path("a-file").write_text("mine")
    Path("taken/report.json").mkdir(parents=True)
    assert "--out" in refusal(gpuscope.run("bench", "--out", out))
    assert Path("a-file").read_text() == "mine"


def test_json_is_printed_alone_and_equals_the_saved_report(gpuscope):
    report = gpuscope.bench(*ON_CPU, *BRIEF, env={"ONEDNN_VERBOSE": "1"})
    assert report == json.loads(Path("gpuscope-results/report.json").read_text())


def test_counts_apply_to_their_own_workloads(gpuscope):
    report = gpuscope.bench(
        *ON_CPU,
        *("--only", "jitter", "--only", "rect", "bandwidth", "--deterministic"),
        *("--iters", "9", "--iters", "7", "--iters-heavy", "1"),
    )
    counts = {(x["section"], x["timing"]["samples"]) for x in report["cases"]}
    assert counts == {("bandwidth", 7), ("jitter", 7), ("rect", 1)}


def test_attention_takes_its_lengths_and_says_which_kind_ran(gpuscope):
    def cases(*flags):
        brief = ("--only", "sdp", "--iters", "1", "--llm-seq", "7,130", "7")
        return gpuscope.bench(*ON_CPU, *brief, *flags)["sdp_attention"]["cases"]

    assert [(x["seq_len"], x["mode"]) for x in cases()] == [(7, "mem")] * 2 + [(130, "mem")] * 2
    assert {x["mode"] for x in cases("--sdp", "math")} == {"math"}
    assert all("needs a GPU" in x["tflops_reason"] for x in cases("--sdp", "flash"))


def test_a_search_says_that_its_trials_ran_out(gpuscope):
    limits = ("--search-max-trials", "2", "--search-max-ms", "60000")
    search = gpuscope.bench(*ON_CPU, "--only", "maxbatch", *limits)["max_batch_search"]
    assert (search["max_batch_infer_simplecnn"], search["ended_by"]) == (32, "trials")


def test_only_deterministic_runs_repeat_to_the_bit(gpuscope):
    def error(*flags):
        return gpuscope.bench(*ON_CPU, "--only", "accuracy", *flags)["accuracy"]["fp16_rel_l2"]

    assert error("--deterministic") == error("--deterministic") != error()


def test_the_cpu_backend_keeps_to_its_affinity(gpuscope):
    one_cpu = {min(os.sched_getaffinity(0))}
    report = gpuscope.bench(
        *ON_CPU,
        *BRIEF,
        env={"OMP_NUM_THREADS": ""},
        preexec_fn=lambda: os.sched_setaffinity(0, one_cpu),
    )
    assert report["system"]["processors"] == 1


def start_and_wait_for_a_figure(gpuscope):
    process = subprocess.Popen(
        [gpuscope.path, "bench", "--out", "out"],
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    saved = Path("out/report.json")
    until(lambda: saved.exists() and json.loads(saved.read_text())["cases"])
    return process


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_what_it_measured(gpuscope, stop):
    process = start_and_wait_for_a_figure(gpuscope)
    os.killpg(process.pid, stop)
    table, _ = process.communicate(timeout=60)
    assert process.returncode == 128 + stop
    report = valid(json.loads(Path("out/report.json").read_text()))
    assert report["meta"]["status"] == "interrupted"
    assert report["bandwidth"]["d2d_copy_GBps"] > 0
    assert report["sections"][-1]["status"] == "not_run"
    assert "Copy" in table
    assert "Interrupted" in table


def test_a_killed_run_leaves_a_valid_report_and_no_worker(gpuscope):
    process = start_and_wait_for_a_figure(gpuscope)
    process.kill()
    process.communicate(timeout=60)
    assert valid(json.loads(Path("out/report.json").read_text()))["meta"]["status"] == "running"

    def lives_on(stat):
        try:
            state, _parent, group = stat.read_text().rpartition(")")[2].split()[:3]
        except OSError:
            return False
        return int(group) == process.pid and state != "Z"

    until(lambda: not any(lives_on(stat) for stat in Path("/proc").glob("[0-9]*/stat")))


def test_results_that_cannot_be_printed_are_an_error_but_still_saved(gpuscope):
    with open("/dev/full", "w") as full:
        done = subprocess.run([gpuscope.path, "bench", *ON_CPU, *BRIEF], stdout=full, check=False)
    assert done.returncode == 2
    assert valid(json.loads(Path("gpuscope-results/report.json").read_text()))["cases"]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_a_progress_line_and_colour_unless_refused(gpuscope, no_color):
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    command = [gpuscope.path, "bench", *ON_CPU, *BRIEF]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        shown = b""
        with os.fdopen(ours, "rb", buffering=0) as screen:
            try:
                while chunk := screen.read(4096):
                    shown += chunk
            except OSError:  # How a terminal says that its program has ended.
                pass
    assert b"accuracy: bf16\x1b[K" in shown
    assert (b"\x1b[1m" in shown) == (not no_color)
