"""What `profile` and `analyze` give."""

from __future__ import annotations

import dataclasses
import functools
import html
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuscope import report
from gpuscope._command import PROGRAM, error_in

# Whatever the terminal: a headline is five lines, with no codes for colours.
PLAIN_OUTPUT = {"NO_COLOR": "1"}


@dataclass(frozen=True, repr=False)
class Diagnosis(report.Report):
    """`gpuscope.report` has the classes of its parts."""

    headline: str
    """How busy the GPU was, the main cause, where it is, the fix and the gain."""
    page: str = dataclasses.field(compare=False)
    """The text of report.html."""

    def __str__(self) -> str:
        return self.headline

    __repr__ = __str__

    def _repr_html_(self) -> str:
        # The page has styles of its own, which a frame keeps from the notebook's.
        return (
            f'<pre style="white-space: pre-wrap">{html.escape(self.headline)}</pre>'
            "<details><summary>The whole report</summary>"
            '<iframe sandbox="allow-scripts" title="gpuscope" '
            'style="width: 100%; height: 40em; border: 0" '
            f'srcdoc="{html.escape(self.page)}"></iframe></details>'
        )


@functools.cache
def _class_in(annotation: str) -> Any:
    name = annotation.replace("list[", "").split("]")[0].split(" |")[0]
    return getattr(report, name, None)


def _fields(kind: Any, stored: dict[str, Any]) -> dict[str, Any]:
    return {
        x.name: _typed(_class_in(str(x.type)), stored.get(x.name)) for x in dataclasses.fields(kind)
    }


def _typed(kind: Any, stored: Any) -> Any:
    if kind is None or stored is None:
        return stored
    if isinstance(stored, list):
        return [_typed(kind, item) for item in stored]
    return kind(**_fields(kind, stored))


def diagnosis_of(stored: str, text: str, folder: Path) -> Diagnosis:
    """From what a command has printed under --json, and the folder that it has written."""
    headline = re.search(r"^(Ended|GPU):.*?^Gain:.*?$", text, re.MULTILINE | re.DOTALL)
    page = folder / "report.html"
    return Diagnosis(
        **_fields(report.Report, json.loads(stored)),
        headline=headline[0] if headline else "",
        page=page.read_text(encoding="utf-8") if page.is_file() else "",
    )


def environment() -> dict[str, str]:
    return {"GPUSCOPE_PYTHON": sys.executable, **os.environ, **PLAIN_OUTPUT}


def analyze(
    *paths: str | os.PathLike[str], source: str | os.PathLike[str] | None = None
) -> Diagnosis:
    """Diagnoses captures, or a folder of them, as `gpuscope analyze` does. It writes no file.

    `source` is the program's folder, from which the page shows the lines that it points to.
    Raises `gpuscope.Error` if they cannot be read.
    """
    # So that none reads as a flag.
    files = [os.path.abspath(x) for x in paths]
    flags = [f"--source={os.fspath(source)}"] if source is not None else []
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [PROGRAM, "analyze", "--json", "--no-open", "--out", folder, *flags, *files],
            env=environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if done.returncode != 0:
            raise error_in(done.stderr)
        return diagnosis_of(done.stdout, done.stderr, Path(folder))
