"""Usage: gpuscope_patcher.py REQUEST ANSWER. src/tune/patcher.cpp writes and reads these files."""

import json
import sys
from pathlib import Path
from typing import Any

from gpuscope_tune.changes import propose
from gpuscope_tune.changes.variables import edits_for_variables
from gpuscope_tune.patching.diff import diff_of
from gpuscope_tune.patching.edits import edited_files
from gpuscope_tune.patching.program import Program
from gpuscope_tune.patching.source import Unpatchable


def answer(request: dict[str, Any]) -> dict[str, Any]:
    program = Program(request["survey"], request["diagnosis"], request["cores"])
    program.source(program.survey["script"])
    changes = propose(program)
    if "chosen" not in request:
        return {"changes": [change.described() for change in changes]}
    edits = [edit for x in changes if x.name in request["chosen"] for edit in x.edits]
    files = edited_files([*edits_for_variables(program, request["variables"]), *edits])
    folder = Path(request["folder"])
    for number, contents in enumerate(files.values()):
        (folder / str(number)).write_bytes(contents)
    root, diff = diff_of(files)
    (folder / "diff").write_bytes(diff)
    return {"files": [source.path for source in files], "root": root}


def main() -> None:
    request, reply = map(Path, sys.argv[1:])
    try:
        reply.write_text(json.dumps(answer(json.loads(request.read_bytes()))))
    except Unpatchable as error:
        reply.write_text(json.dumps({"error": str(error)}))


if __name__ == "__main__":
    main()
