"""A patch in the plain unified format, whose paths `git apply` takes from the current folder."""

import difflib
import io
import os

from gpuscope_tune.patching.source import Source


def diff_of(files: dict[Source, bytes]) -> tuple[str, bytes]:
    """The folder in which it applies, and the patch."""
    root, folders = os.getcwd(), [os.path.dirname(source.path) for source in files]
    if os.path.commonpath([root, *folders]) != root:
        root = os.path.commonpath(folders)
    lines = []
    for source, contents in files.items():
        name = os.fsencode(os.path.relpath(source.path, root))
        name += b"\t" if b" " in name else b""
        before, after = (io.BytesIO(x).readlines() for x in (source.contents, contents))
        for line in difflib.diff_bytes(
            difflib.unified_diff, before, after, b"a/" + name, b"b/" + name
        ):
            lines.append(
                line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
            )
    return root, b"".join(lines)
