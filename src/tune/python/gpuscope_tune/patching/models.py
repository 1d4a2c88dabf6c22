"""Finds the place for a line that prepares a model, before its loop."""

import ast
import re
from typing import Any

from gpuscope_tune.patching import prelude
from gpuscope_tune.patching.edits import Edit, insert_before
from gpuscope_tune.patching.program import Program
from gpuscope_tune.patching.source import Source, Unpatchable


def lines_that_bind(source: Source, scope: ast.AST, expression: str) -> list[int]:
    """Those that assign to it, or to what it is a part of."""
    stores = (x for x in ast.walk(scope) if isinstance(getattr(x, "ctx", None), ast.Store))
    return [
        x.lineno
        for x in stores
        if isinstance(x, (ast.Name, ast.Attribute, ast.Subscript))
        and source.scope_of(x) is scope
        and re.match(rf"{re.escape(ast.unparse(x))}($|[.\[])", expression)
    ]


def line_for_model(
    program: Program, model: dict[str, Any], template: str, whole: bool = False
) -> list[Edit]:
    """It goes before the outermost statement in which the model is used and not made.

    `{model}` stands for its name, or with `whole` for that of the module that it is a part of.
    """
    site = model["name"]
    if not site:
        raise Unpatchable("no variable of the script holds the model")
    source = program.source(site["file"])
    node, name = source.node_at(site), site["holder"] + ("" if whole else site["path"])
    bound = lines_that_bind(source, source.scope_of(node), name)
    for statement in reversed(source.statements_around(node)):
        if not any(statement.lineno <= x < site["line"] for x in bound):
            imports = prelude.after_torch(source, []) if "torch." in template else []
            return [*imports, insert_before(source, statement, template.format(model=name))]
    raise Unpatchable(f"no line can go before {source.place(site['line'])}")
