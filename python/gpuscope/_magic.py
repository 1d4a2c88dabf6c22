"""The cell magic `%%gpuscope`."""

from __future__ import annotations

import argparse
import ast
import shlex
import sys
import traceback
from typing import Any, NoReturn

from gpuscope._command import Error
from gpuscope._diagnosis import Diagnosis
from gpuscope._notebook import shell
from gpuscope._profile import Profile, profile


class _Flags(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise sys.modules["IPython.core.error"].UsageError(f"%%gpuscope: {message}")


def _run_cell(line: str, cell: str) -> Any:
    """%%gpuscope [NAME] [--out DIR] [--no-shapes] [--full] [--no-source]

    Diagnoses this cell's use of the GPU. With a NAME, that variable gets the diagnosis.
    """
    parser = _Flags(add_help=False)
    parser.add_argument("name", nargs="?")
    parser.add_argument("--out")
    parser.add_argument("--no-shapes", action="store_true")
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--no-source", action="store_true")
    flags, ipython = parser.parse_args(shlex.split(line)), shell()
    # An empty line stands for the magic's, so that lines count as the notebook shows them.
    source = "\n" * (1 + len(cell) - len(cell.lstrip("\n"))) + ipython.transform_cell(cell)
    file = ipython.compile.cache(source, _count_of_this_cell(ipython))
    tree = ipython.transform_ast(ipython.compile.ast_parse(source, file))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    run = profile(
        out=flags.out, shapes=not flags.no_shapes, full=flags.full, source=not flags.no_source
    )
    try:
        with run:
            exec(ipython.compile(tree, file, "exec"), ipython.user_global_ns, ipython.user_ns)
            return last and eval(
                ipython.compile(ast.Expression(last.value), file, "eval"),
                ipython.user_global_ns,
                ipython.user_ns,
            )
    finally:
        if flags.name:
            ipython.user_ns[flags.name] = _diagnosis_or_none(run)


def _diagnosis_or_none(run: Profile) -> Diagnosis | None:
    """Where there is none, the block has warned why, and an earlier cell's must not pass for it."""
    try:
        return run.diagnosis
    except Error:
        return None


def _count_of_this_cell(ipython: Any) -> int:
    """Releases differ in whether `execution_count` has been raised by now."""
    counts = ipython.compile._filename_map
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    cells = (counts[x.f_code.co_filename] for x in frames if x.f_code.co_filename in counts)
    return int(next(cells, ipython.execution_count))


def load_ipython_extension(ipython: Any) -> None:
    ipython.register_magic_function(_run_cell, "cell", "gpuscope")
