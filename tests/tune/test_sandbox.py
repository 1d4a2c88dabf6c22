"""A program in the sandbox sees its own changes, and nobody else does."""

import json
import os
import select
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest
from harness import BUILD

DRIVER = BUILD / "tests/sandboxed"
RANDOM_CHANGES = Path(__file__).with_name("random_changes.py").read_text()
NOBODY = 65534


def snapshot(folder):
    def describe(path):
        status = path.lstat()
        contents = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        # Any change to an inode, even to its links or extended attributes, shows in its ctime.
        return status.st_mode, status.st_mtime_ns, status.st_ctime_ns, contents

    return {path: describe(path) for path in (folder, *folder.rglob("*"))}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(process):
    try:
        return ") Z " not in Path(f"/proc/{process}/stat").read_text()
    except OSError:
        return False


class Project:
    """A user's folder, with a TMPDIR and an output file beside it."""

    def __init__(self, top, user=None):
        self.top, self.user = top, user
        self.folder, self.temporary, self.output = top / "project", top / "tmp", top / "output"
        self.temporary.mkdir()
        (self.folder / "data/inner").mkdir(parents=True)
        for name in ("model.pt", "data/a", "data/inner/b"):
            (self.folder / name).write_text(f"old {name}\n")
        (self.folder / "latest").symlink_to("model.pt")
        for path in (top, *top.rglob("*")) if user else ():
            os.lchown(path, user, user)

    def options(self):
        environment = {**os.environ, "TMPDIR": str(self.temporary), "LC_ALL": "C"}
        user = {"user": self.user, "group": self.user, "extra_groups": []} if self.user else {}
        return {"cwd": self.folder, "env": environment, "text": True, **user}

    def drive(self, *command, flags=()):
        before = snapshot(self.folder)
        words = [DRIVER, *flags, self.output, *command]
        done = subprocess.run(words, capture_output=True, timeout=300, **self.options())
        assert snapshot(self.folder) == before
        assert list(self.temporary.glob("gpuscope-*")) == []
        return done

    def run(self, *command, flags=(), **expected):
        done = self.drive(*command, flags=flags)
        assert done.returncode == 0, done.stderr
        ending = {"status": 0, "signal": 0, "refused": False, "left": 0, **expected}
        assert json.loads(done.stdout) == ending, self.output.read_text()
        return self.output.read_text()

    def shell(self, script, **options):
        return self.run("sh", "-ec", textwrap.dedent(script), **options)

    def python(self, script, **options):
        return self.run(sys.executable, "-ISc", textwrap.dedent(script), **options)

    def start(self, start, script):
        """The script prints a line once it is ready."""
        options = {"cwd": self.folder, "env": self.options()["env"], "start_new_session": True}
        driver = start(DRIVER, self.output, "sh", "-c", script, **options)
        wait_until(lambda: self.output.exists() and self.output.read_text().endswith("\n"))
        return driver, [int(word) for word in self.output.read_text().split()]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def unprivileged():
    # Nobody else may enter pytest's own folders.
    with tempfile.TemporaryDirectory() as name:
        project = Project(Path(name), NOBODY if os.geteuid() == 0 else None)
        try:
            subprocess.run(["test", "-x", DRIVER], check=True, **project.options())
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("an ordinary user cannot reach the build")
        yield project


@pytest.mark.parametrize(
    "forbidden", ["", "mount,unshare,setns", "process_vm_readv,process_vm_writev"]
)
def test_a_checkpoint_is_overwritten_only_for_the_program(project, forbidden):
    script = """
        echo new > model.pt; echo more >> data/a; cat latest data/a
        mkdir -p runs/1; mv data runs/1; cd runs/1/data/inner; env pwd -P; cat b; ls ../../../..
    """
    assert project.shell(script, flags=["--forbid", forbidden]).splitlines() == [
        *("new", "old data/a", "more", f"{project.folder}/runs/1/data/inner", "old data/inner/b"),
        *("latest", "model.pt", "runs"),
    ]


@pytest.mark.parametrize("seed", range(6))
def test_random_changes_have_the_same_results_as_on_a_real_copy(project, seed):
    command = [sys.executable, "-ISc", RANDOM_CHANGES]
    copy = project.top / "copy"
    shutil.rmtree(project.folder)
    for folder in (project.folder, copy):
        folder.mkdir()
        subprocess.run([*command, "plant", str(seed)], cwd=folder, check=True)
    real = subprocess.check_output([*command, "change", str(seed)], cwd=copy, text=True)
    assert sum(" gave " in line for line in real.splitlines()) > 200
    assert project.run(*command, "change", str(seed)).splitlines() == real.splitlines()


def test_no_side_door_leads_to_a_real_file(project):
    project.python("""
        import ctypes, errno, mmap, os
        def read(name): return open(name).read()
        a, b, model = (os.open(x, os.O_RDONLY) for x in ("data/a", "data/inner/b", "model.pt"))
        os.fchmod(a, 0o640); os.utime(a, (1, 2)); os.fchown(a, os.getuid(), -1)
        assert (os.stat("data/a").st_mode & 0o777, os.stat("data/a").st_mtime) == (0o640, 2)
        try:
            os.setxattr(b, "user.mark", b"1")
            assert os.getxattr("data/inner/b", "user.mark") == b"1"
        except OSError as error:
            assert error.errno == errno.ENOTSUP
        os.fchmod(os.open("data", os.O_RDONLY), 0o750)
        assert os.stat("data").st_mode & 0o777 == 0o750

        with open(f"/dev/fd/{model}", "w") as file:
            file.write("reopened")
            assert os.readlink(f"/proc/self/fd/{file.fileno()}") == os.path.abspath("model.pt")
        assert read("model.pt") == "reopened"
        os.unlink("model.pt"); os.fchmod(model, 0)

        os.link("data/inner/b", "second"); os.symlink(os.path.abspath("second"), "third")
        with open("third", "r+b") as file, mmap.mmap(file.fileno(), 3) as memory:
            memory[:] = b"new"
        assert read("/proc/self/cwd/data/inner/b") == "new data/inner/b\\n"

        libc = ctypes.CDLL(None, use_errno=True)
        for newer in (425, 437, 452, 463):
            assert (libc.syscall(newer, -1, 0, 0, 0), ctypes.get_errno()) == (-1, errno.ENOSYS)
    """)


def test_a_file_without_a_name_can_be_given_one(project):
    try:
        os.close(os.open(project.temporary, os.O_TMPFILE | os.O_RDWR))
    except OSError:
        pytest.skip("this file system has no O_TMPFILE")
    script = """
        import os
        file = os.open("data", os.O_TMPFILE | os.O_RDWR); os.write(file, b"named")
        os.link(f"/proc/self/fd/{file}", "late", dst_dir_fd=os.open(".", 0), follow_symlinks=True)
        print(open("late").read(), *sorted(os.listdir("data")))
    """
    assert project.python(script) == "named a inner\n"


def test_a_sparse_file_is_copied_with_its_holes(project):
    path = project.top / "sparse"
    with path.open("wb") as file:
        file.seek(1 << 28)
        file.write(b"middle")
        file.truncate(1 << 29)
    script = """
        import os
        file = os.open("../sparse", os.O_RDWR)
        print(os.pread(file, 6, 1 << 28).decode(), os.fstat(file).st_size, os.fstat(file).st_blocks)
    """
    text, size, blocks = project.python(script).split()
    assert (text, int(size)) == ("middle", 1 << 29)
    assert int(blocks) <= path.stat().st_blocks + 4096


def test_rm_climbs_out_of_a_deep_tree(project):
    folder = project.folder / "data"
    for level in range(12):
        folder /= str(level)
        folder.mkdir()
        for name in "abcdef":
            (folder / f"{name}{level}").touch()
    assert project.shell("rm -r data; ls") == "latest\nmodel.pt\n"


def test_an_ordinary_user_keeps_the_limits_of_one(unprivileged):
    for name, mode in (("model.pt", 0o444), ("data", 0o555)):
        (unprivileged.folder / name).chmod(mode)
    script = """
        for attempt in "echo >> model.pt" "touch data/new" "rm -f data/a" "mv data/a ."; do
            sh -c "$attempt" 2>&1 | grep -c "Permission denied"
        done
        echo new > data/a; chmod u+w model.pt; echo new > model.pt; cat data/a model.pt
        mkdir -p locked/in; touch locked/in/file; chmod 0 locked/in locked
    """
    flags = ["--forbid", "mount,unshare,setns"]
    assert unprivileged.shell(script, flags=flags).split() == [*"1111", "new", "new"]


def test_shared_folders_are_really_written(project):
    shared = project.top / "shared"
    shared.mkdir()
    script = """
        echo 1 > ../shared/draft; mv ../shared/draft ../shared/result; mv data/a ../shared
        ln model.pt ../shared/hard 2>/dev/null || echo refused
        ln -s "$PWD/model.pt" ../shared/soft; echo new > ../shared/soft; rm ../shared/soft
        echo by name >> /dev/stdout
    """
    assert project.shell(script, flags=["--share", shared]) == "refused\nby name\n"
    assert {x.name: x.read_text() for x in shared.iterdir()} == {
        "result": "1\n",
        "a": "old data/a\n",
    }


def test_shared_memory_stays_in_its_file_system_and_goes_away(project):
    name = f"/dev/shm/batch-{os.getpid()}"
    script = f"""
        import os
        file = os.open("{name}", os.O_CREAT | os.O_RDWR)
        print(os.fstat(file).st_dev, *(x for x in os.listdir("/dev/shm") if "{name}".endswith(x)))
    """
    assert project.python(script).split() == [str(os.stat("/dev/shm").st_dev), Path(name).name]
    assert not Path(name).exists()


def test_a_replaced_script_keeps_its_name_and_mode(project):
    script = project.folder / "train"
    script.write_text("#!/bin/sh\necho original\n")
    script.chmod(0o550)
    os.utime(script, (1, 1))
    text = '#!/bin/sh -e\necho "$0" "$@"; stat -c %a train; find train -newermt 2000-01-01\n'
    output = project.run("./train", "x", "y", flags=["--replace", "train", text])
    assert output == "./train x y\n550\ntrain\n"


def test_programs_that_were_just_written_can_be_run(project):
    script = """
        cp /bin/sh sh; printf '#!./sh\\necho $0 $1' > script; chmod +x script; ./script first
        ./sh -c 'readlink /proc/$$/exe'
    """
    assert project.shell(script) == f"./script first\n{project.folder}/sh\n"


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

    wait_until(lambda: state() == "S")
    os.kill(shell, signal.SIGSTOP)
    wait_until(lambda: state() in "tT")
    os.kill(shell, signal.SIGCONT)
    wait_until(lambda: state() == "S")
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
    wait_until(lambda: not any(map(is_running, processes)))
    assert list(project.temporary.iterdir()) == []
    assert snapshot(project.folder) == before


def test_without_ptrace_it_refuses_and_names_the_remedy(project):
    done = project.drive("touch", "ran", flags=["--forbid", "ptrace"])
    assert done.returncode == 2
    assert "a seccomp profile forbids ptrace" in done.stderr
    assert "SYS_PTRACE" in done.stderr


def test_it_refuses_under_another_tracer(project):
    assert "being traced already" in project.run(DRIVER, "inner", "true", status=2)


def test_the_program_reaches_its_own_servers(project):
    project.temporary /= "long" * 30
    project.temporary.mkdir()
    script = """
        import os, socket, stat
        def talk(family, address):
            server = socket.socket(family); server.bind(address); server.listen()
            client = socket.socket(family); client.connect(server.getsockname())
            client.send(b"x"); assert server.accept()[0].recv(1) == b"x"
            return client.getpeername()
        talk(socket.AF_INET, ("127.0.0.1", 0))
        talk(socket.AF_UNIX, f"\\0own-{os.getpid()}")
        assert talk(socket.AF_UNIX, "s" * 107) == "s" * 107
        assert stat.S_ISSOCK(os.stat("s" * 107).st_mode)

        server = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); server.bind("data/log")
        os.rename("data", "moved")
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"line", "moved/log")
        print(server.recv(9).decode())
    """
    assert project.python(script) == "line\n"


@pytest.mark.parametrize("has_network", [False, True])
@pytest.mark.parametrize(
    ("family", "kind", "address"),
    [
        (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        (socket.AF_UNIX, socket.SOCK_STREAM, "project/server"),
        (socket.AF_UNIX, socket.SOCK_STREAM, ""),
    ],
    ids=["tcp", "udp", "path", "abstract"],
)
def test_older_servers_are_reached_only_with_a_network(project, family, kind, address, has_network):
    with socket.socket(family, kind) as server:
        server.bind(address)
        if kind == socket.SOCK_STREAM:
            server.listen()
        attempt = "connect(" if kind == socket.SOCK_STREAM else "sendto(b'', "
        script = f"""
            import os, socket
            os.chdir("..")
            try:
                socket.socket({family:d}, {kind:d}).{attempt}{server.getsockname()!r})
            except ConnectionRefusedError:
                print("refused")
        """
        flags = ["--network"] if has_network else []
        output = project.python(script, flags=flags, refused=not has_network)
        assert output == ("" if has_network else "refused\n")
        assert bool(select.select([server], [], [], 60 if has_network else 0)[0]) == has_network
