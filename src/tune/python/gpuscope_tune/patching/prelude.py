"""Where the lines go that must run as a script starts."""

import ast
import itertools
import sys
from typing import Optional

from gpuscope_tune.patching.edits import Edit, Insert
from gpuscope_tune.patching.source import Source, first_line, last_line

IMPORTS = (ast.Import, ast.ImportFrom)
# Python 3.9 has no such list, and then a variable is set before every import.
STANDARD: frozenset[str] = getattr(sys, "stdlib_module_names", frozenset(["__future__"]))


def packages_of(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.ImportFrom):
        return {"." if statement.level else (statement.module or "").split(".")[0]}
    return (
        {x.name.split(".")[0] for x in statement.names}
        if isinstance(statement, ast.Import)
        else set()
    )


def binds(statement: ast.stmt, package: str) -> bool:
    names = statement.names if isinstance(statement, ast.Import) else []
    return any(x.name.split(".")[0] == package and not x.asname for x in names)


def code_of(source: Source) -> list[ast.stmt]:
    return source.tree.body[ast.get_docstring(source.tree) is not None :]


def after_standard_imports(source: Source) -> tuple[list[ast.stmt], int]:
    """Those imports, and the line of what follows them."""
    code = code_of(source)
    standard = list(
        itertools.takewhile(lambda x: isinstance(x, IMPORTS) and packages_of(x) <= STANDARD, code)
    )
    return standard, first_line(code[min(len(standard), len(code) - 1)])


def before_libraries(source: Source, lines: list[str]) -> list[Edit]:
    """For variables, which libraries read as they are imported."""
    standard, line = after_standard_imports(source)
    imports = [] if any(binds(x, "os") for x in standard) else ["import os"]
    return [Insert(source, line, x) for x in [*imports, *lines]]


def after_torch(source: Source, lines: list[str]) -> list[Edit]:
    """These may use the name `torch`, as may the file's functions."""
    code = code_of(source)
    found = [at for at, x in enumerate(code) if binds(x, "torch")]
    at: Optional[int] = next(iter(found), None)
    if at is None:
        # After what the script does before it imports a library, such as choosing a card.
        at = next((n for n, x in enumerate(code) if packages_of(x) - STANDARD), None)
    if at is None:
        line = after_standard_imports(source)[1]
    else:
        imports = list(itertools.takewhile(lambda x: isinstance(x, IMPORTS), code[at:]))
        line = last_line(imports[-1]) + 1
    return [Insert(source, line, x) for x in [*([] if found else ["import torch"]), *lines]]


def with_helper(source: Source, definition: str) -> list[Edit]:
    return after_torch(source, [f"\n\n{definition}\n"])
