"""Puts the changes of src/tune/variables.cpp into a script."""

import ast
from typing import Optional

from gpuscope_tune.patching import prelude
from gpuscope_tune.patching.edits import Edit, Remove
from gpuscope_tune.patching.program import Program, literal
from gpuscope_tune.patching.source import is_literal, is_named


def sets(node: ast.AST, variable: str) -> bool:
    if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Subscript):
        return is_named(target.value, "environ") and is_literal(target.slice, variable)
    if isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call) and call.args:
        is_setter = is_named(call.func, "environ.setdefault", "putenv")
        return is_setter and is_literal(call.args[0], variable)
    return False


def edits_for_variables(program: Program, wanted: dict[str, Optional[str]]) -> list[Edit]:
    edits: list[Edit] = []
    lines = []
    for name, value in wanted.items():
        statements = ((x, y) for x, y in program.nodes() if isinstance(y, ast.stmt))
        edits += [Remove(source, x) for source, x in statements if sets(x, name)]
        if value is not None:
            lines.append(f"os.environ[{literal(name)}] = {literal(value)}")
        elif name in program.survey["inherited"]:
            lines.append(f"os.environ.pop({literal(name)}, None)")
    return [*(prelude.before_libraries(program.script, lines) if lines else []), *edits]
