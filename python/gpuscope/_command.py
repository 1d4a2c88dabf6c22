"""The files of gpuscope that come with this package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# In an archive or a build tree, the package is python/gpuscope beside bin/.
ROOT = PACKAGE if (PACKAGE / "bin").is_dir() else PACKAGE.parent.parent
PROGRAM = ROOT / "bin" / "gpuscope"
RECORDER = ROOT / "lib" / "gpuscope" / "gpuscope-recorder.so"


class Error(RuntimeError):
    """gpuscope could not do what was asked. The message names the cause and the remedy."""


def error_in(output: str) -> Error:
    """Of a command that has failed."""
    lines = output.strip().splitlines() or ["gpuscope ended without a word"]
    return Error(lines[-1].removeprefix("gpuscope: ").removeprefix("warning: "))
