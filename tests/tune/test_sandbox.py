"""A program in the sandbox sees its own changes, and nobody else does."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from sandboxed import DRIVER, Project

RANDOM_CHANGES = Path(__file__).with_name("random_changes.py").read_text()
NOBODY = 65534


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
