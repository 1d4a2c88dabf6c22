"""Runs commands in tune's sandbox, and checks that they leave no trace."""

import json
import os
import stat
import subprocess
import sys
import textwrap
from pathlib import Path

from harness import BUILD, until

DRIVER = BUILD / "tests/sandboxed"


def snapshot(folder):
    def describe(path):
        status = path.lstat()
        contents = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        # Any change to an inode, even to its links or extended attributes, shows in its ctime.
        return status.st_mode, status.st_mtime_ns, status.st_ctime_ns, contents

    return {path: describe(path) for path in (folder, *folder.rglob("*"))}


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
        until(lambda: self.output.exists() and self.output.read_text().endswith("\n"))
        return driver, [int(word) for word in self.output.read_text().split()]
