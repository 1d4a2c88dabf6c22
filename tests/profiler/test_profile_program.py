"""The user's program is sacred: `gpuscope profile` must change nothing about it."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import found, write
from profiled import RECORDING, await_file, diagnosed, profile, report, script, start_profile

LOOP = """
    def loop(steps):
        for _ in range(steps):
            launch(b"first", 2000)
            launch(b"second", 1000)
            wait()
            time.sleep(0.005)
"""
UNTIL_TOLD = (
    LOOP
    + """
    threading.Thread(target=loop, args=[10**9], daemon=True).start()
    time.sleep(0.3)
    print("ready", flush=True)
"""
)


def warned(words):
    return any(words in warning for warning in report()["warnings"])


def test_streams_arguments_and_status_pass_through(gpuscope):
    source = "import sys; print(sys.argv[1:], sys.stdin.read()); sys.stderr.write('own'); exit(7)"
    words = ["$HOME", "a b", "--out", "--", "", "[x,y]", "*"]
    done = profile(gpuscope, [sys.executable, "-c", source, *words], input="typed")
    assert (done.returncode, done.stdout) == (7, f"{words} typed\n")
    assert done.stderr.startswith("own")


def test_the_program_inherits_what_it_would_without_us(gpuscope):
    command = ["sh", "-c", "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd"]
    assert profile(gpuscope, command).stdout == subprocess.check_output(command, text=True)


@pytest.mark.parametrize(
    ("name", "status"), [("no-such-program", 127), ("python train.py", 127), ("./data.txt", 126)]
)
def test_a_command_that_cannot_run(gpuscope, name, status):
    write("data.txt", "")
    done = profile(gpuscope, [name])
    assert (done.returncode, done.stdout) == (status, "")
    assert f'cannot run "{name}"' in done.stderr
    assert not Path("out").exists()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_reaches_the_program_once(gpuscope, send, number):
    source = f"""
    signal.pthread_sigmask(signal.SIG_BLOCK, [{int(number)}])
    print("ready", flush=True)
    signal.sigwait([{int(number)}])
    print("again" if signal.sigtimedwait([{int(number)}], 0.2) else "once")
    """
    with start_profile(gpuscope, script(source)) as running:
        assert running.stdout.readline() == "ready\n"
        send(running.pid, number)
        assert (running.communicate(timeout=60)[0], running.returncode) == ("once\n", 0)


def test_after_ctrl_c_there_is_a_report_and_the_same_ending(gpuscope):
    with start_profile(gpuscope, script(UNTIL_TOLD + "    time.sleep(600)")) as running:
        running.stdout.readline()
        os.killpg(running.pid, signal.SIGINT)
        assert "KeyboardInterrupt" in running.communicate(timeout=60)[1]
    assert running.returncode == -signal.SIGINT
    assert found(report())[0] == "host-stall"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_after_a_crash_all_but_the_last_second_is_analysed(gpuscope, number):
    source = LOOP + f"    loop(20)\n    time.sleep(1)\n    os.kill(os.getpid(), {int(number)})"
    assert profile(gpuscope, script(source)).returncode == -number
    assert report()["devices"][0]["kernels"] == 40


def test_a_recording_survives_the_death_of_everything(gpuscope):
    source = LOOP + "    loop(20)\n    time.sleep(1)\n    os.killpg(0, signal.SIGKILL)"
    with start_profile(gpuscope, script(source)) as running:
        running.communicate(timeout=60)
    diagnosis = gpuscope.analyze("out")
    assert diagnosis["devices"][0]["kernels"] == 40
    assert diagnosis["findings"][0]["where"]["function"] == "loop"
    assert any("cut short" in warning for warning in diagnosis["warnings"])


def test_forked_workers_neither_hang_nor_record(gpuscope):
    source = """
    for _ in range(30):
        if os.fork() == 0:
            launch(b"in a worker", 10)
            sys.exit(0)
        assert os.wait()[1] == 0
    """
    assert profile(gpuscope, script(UNTIL_TOLD + source)).returncode == 0
    assert {kernel["name"] for kernel in report()["kernels"]} == {"first", "second"}


def test_the_report_comes_when_the_window_closes_and_the_job_runs_on(gpuscope):
    command = script(UNTIL_TOLD + "    sys.exit(int(input()))")
    with start_profile(gpuscope, command, "--delay", "500ms", "--duration", "1") as running:
        await_file("out/report.html")
        kernels = report()["devices"][0]["kernels"]
        assert running.poll() is None
        running.communicate("5\n", timeout=60)
    assert (running.returncode, report()["program"]["status"]) == (5, 5)
    assert gpuscope.analyze(RECORDING)["devices"][0]["kernels"] == kernels
    assert found(report())[0] == "host-stall"
    assert report()["steady"]["capture_s"] < 1.6


def test_stop_ends_the_job_with_the_window(gpuscope):
    command = script(UNTIL_TOLD + "    time.sleep(600)")
    assert profile(gpuscope, command, "--duration", "1", "--stop").returncode == 0
    assert found(report())[0] == "host-stall"


def test_a_program_that_ends_before_the_window(gpuscope):
    done = profile(gpuscope, ["sh", "-c", "exit 3"], "--delay", "1h")
    assert done.returncode == 3
    assert "before --delay had passed" in done.stderr
    assert list(Path("out").iterdir()) == []


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"FAKE_CUPTI_TAKEN": "1"}, "another profiler has subscribed"),
        ({"FAKE_CUPTI_VERSION": "990000"}, "CUPTI version 990000"),
        ({"GPUSCOPE_CUPTI": "/no/such/libcupti.so"}, "CUPTI was not found"),
    ],
)
def test_a_recorder_that_cannot_work_says_why_and_claims_nothing(gpuscope, env, words):
    done = profile(gpuscope, script(LOOP + "    loop(5)\n    print('done')"), env=env)
    assert (done.returncode, done.stdout) == (0, "done\n")
    assert words in done.stderr
    assert warned(words)
    assert found(report()) == []


def test_a_profiler_within_the_program_ends_the_recording(gpuscope):
    source = LOOP + "    loop(30)\n    time.sleep(0.5)\n    other_profiler()\n    loop(30)"
    assert profile(gpuscope, script(source)).returncode == 0
    assert warned("another profiler within the program")
    assert report()["devices"][0]["kernels"] == 60
    assert report()["coverage"] < 1


def test_an_emptied_environment_is_not_taken_for_an_unused_gpu(gpuscope):
    python, file = script(LOOP + "    loop(150)")
    keep = 'exec env -i LD_LIBRARY_PATH="$LD_LIBRARY_PATH" PYTHONPATH="$PYTHONPATH" "$0" -B "$1"'
    assert profile(gpuscope, ["sh", "-c", keep, python, file]).returncode == 0
    assert warned("emptied environment")
    assert found(report()) == []


@pytest.mark.parametrize(
    "trouble",
    [
        f"os.remove('{RECORDING}'); os.symlink('/dev/full', '{RECORDING}')",
        "import resource; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))",
    ],
    ids=["full disk", "limit on size"],
)
def test_a_recording_that_cannot_be_written_does_not_stop_the_program(gpuscope, trouble):
    source = f"{LOOP}    loop(10)\n    {trouble}\n    loop(40)\n    print('done')\n    sys.exit(4)"
    done = profile(gpuscope, script(source))
    assert (done.returncode, done.stdout) == (4, "done\n")
    assert "the recording cannot be written" in done.stderr


def is_running(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "(zombie)" not in status.read_text()


def test_stop_ends_the_children_of_a_shell_and_its_orphans(gpuscope):
    child = " ".join(script(LOOP + "    print(os.getpid(), flush=True)\n    loop(10**9)"))
    done = profile(gpuscope, ["sh", "-c", f"({child} &); sleep 600"], "--duration", "1", "--stop")
    assert not is_running(int(done.stdout))
    assert report()["findings"][0]["where"]["function"] == "loop"


def test_processes_that_outlive_the_command_are_named(gpuscope):
    profile(gpuscope, ["sh", "-c", "sleep 5 >/dev/null 2>&1 &"])
    assert warned("left a process running")


def test_cupti_is_taken_away_after_a_window_that_closed_in_a_pause(gpuscope):
    source = LOOP + "    loop(20)\n    time.sleep(1.5)\n    loop(1)\n    print(detachments())"
    assert profile(gpuscope, script(source), "--duration", "1").stdout == "1\n"


def test_a_suspension_is_left_out(gpuscope):
    with start_profile(
        gpuscope, script(UNTIL_TOLD + "    input()\n    time.sleep(0.3)")
    ) as running:
        running.stdout.readline()
        os.killpg(running.pid, signal.SIGSTOP)
        time.sleep(1.5)
        os.killpg(running.pid, signal.SIGCONT)
        running.communicate("\n", timeout=60)
    assert warned("suspended")
    assert report()["step"]["mean_ms"] * report()["step"]["count"] < 1500


def test_a_program_that_replaces_itself_is_followed(gpuscope):
    again = """
    loop(20)
    time.sleep(0.3)
    if len(sys.argv) == 1:
        os.execv(sys.executable, [sys.executable, sys.argv[0], "again"])
    """
    profile(gpuscope, script(LOOP + again))
    assert (report()["devices"][0]["kernels"], found(report())[0]) == (80, "host-stall")


@pytest.mark.parametrize(
    ("source", "flags", "words"),
    [
        ("import no_such_module", (), "failed with status 1"),
        ("import time; time.sleep(1)", ("--duration", "0.3"), "--delay"),
    ],
)
def test_an_unused_gpu_is_not_blamed_on_placement_when_the_loop_was_missed(
    gpuscope, source, flags, words
):
    profile(gpuscope, [sys.executable, "-c", source], *flags)
    assert words in report()["findings"][0]["fix"].split("Otherwise")[0]


def test_a_crash_before_the_first_flush_is_not_an_unused_gpu(gpuscope):
    profile(gpuscope, script("launch(b'kernel', 10)\nos.abort()"))
    assert "gpu-unused" not in found(report())


@pytest.mark.parametrize(("ending", "notes"), [("sys.exit(0)", 0), ("os._exit(0)", 1)])
def test_the_end_of_a_process_that_skips_its_exit_handlers_is_not_seen(gpuscope, ending, notes):
    source = f"""
        for _ in range(300):
            launch(b"kernel", 2000)
            wait()
        {ending}
        """
    unseen = diagnosed(gpuscope, script(source))["unseen"]
    assert sum("last moments" in x for x in unseen) == notes
