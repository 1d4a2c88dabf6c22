"""Under the tracer, a program starts, takes signals and ends as it would without."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import until
from sandboxed import DRIVER, Project, is_running, snapshot


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_threads_and_interrupted_calls_keep_their_paths(project):
    script = """
        import os, signal, threading
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.siginterrupt(signal.SIGALRM, False)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        os.mkfifo("pipe")
        def work(name):
            for _ in range(100):
                with open(name, "a") as file: file.write(name)
        def finish():
            for thread in threads: thread.join()
            with open("pipe", "w") as pipe: pipe.write("".join(open(x).read() for x in "xyz"))
        threads = [threading.Thread(target=work, args=x) for x in "xyz"]
        for thread in (*threads, threading.Thread(target=finish)): thread.start()
        print(open("pipe").read(), flush=True)
        signal.setitimer(signal.ITIMER_REAL, 0)
        threading.Thread(target=os.execv, args=("/bin/sh", ["sh", "-c", "wc -c < x"])).start()
    """
    assert project.python(script).split() == ["x" * 100 + "y" * 100 + "z" * 100, "100"]


def test_the_ending_is_passed_on_and_daemons_are_killed(project):
    daemon = project.shell("setsid sleep 1000 & echo $!; cat; exit 7", status=7)
    assert not is_running(int(daemon))
    project.shell("kill -SEGV $$", signal=signal.SIGSEGV)


def test_a_failed_exec_is_reported(project):
    (project.folder / "model.pt").chmod(0o755)
    done = project.drive("./model.pt")
    assert (done.returncode, done.stderr) == (2, "Exec format error")


def test_signals_stop_continue_and_end_the_program(project, start):
    driver, [shell] = project.start(start, "trap 'exit 9' TERM; echo $$; sleep 1000 & wait")

    def state():
        return Path(f"/proc/{shell}/stat").read_text().rpartition(") ")[2][0]

    until(lambda: state() == "S")
    os.kill(shell, signal.SIGSTOP)
    until(lambda: state() in "tT")
    os.kill(shell, signal.SIGCONT)
    until(lambda: state() == "S")
    driver.terminate()
    assert json.loads(driver.stdout.read())["status"] == 9


@pytest.mark.parametrize("victim", ["group", "tracer"])
def test_a_kill_leaves_no_process_and_no_file(project, start, victim):
    before = snapshot(project.folder)
    driver, processes = project.start(start, "rm -r data; sleep 1000 & echo $PPID $$ $!; wait")
    if victim == "group":
        os.killpg(driver.pid, signal.SIGKILL)
    else:
        os.kill(processes[0], signal.SIGKILL)
    driver.wait()
    until(lambda: not any(map(is_running, processes)))
    assert list(project.temporary.iterdir()) == []
    assert snapshot(project.folder) == before


def test_without_ptrace_it_refuses_and_names_the_remedy(project):
    done = project.drive("touch", "ran", flags=["--forbid", "ptrace"])
    assert done.returncode == 2
    assert "a seccomp profile forbids ptrace" in done.stderr
    assert "SYS_PTRACE" in done.stderr


def test_it_refuses_under_another_tracer(project):
    assert "being traced already" in project.run(DRIVER, "inner", "true", status=2)
