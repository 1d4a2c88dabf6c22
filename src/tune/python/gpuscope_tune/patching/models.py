"""Finds the place for a line that prepares a model, before its loop."""

import ast
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Optional

from gpuscope_tune.patching import prelude
from gpuscope_tune.patching.edits import Edit, Insert, insert_before
from gpuscope_tune.patching.program import Program
from gpuscope_tune.patching.source import LOOPS, Site, Source, Unpatchable, last_line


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


def is_rebound(source: Source, variable: str) -> bool:
    """By a function, which may run after any line of the module's own."""
    return any(isinstance(x, ast.Global) and variable in x.names for x in source.nodes)


class Place(NamedTuple):
    """The least is the best."""

    may_be_unset: bool
    depth: int
    nesting: int
    length: int
    name: str
    insert: Callable[[str], Insert]


def place_for(source: Source, site: Site, name: str) -> Optional[Place]:
    node, variable = source.node_at(site), re.split(r"[.\[]", name)[0]
    scope, statements = source.scope_of(node), source.statements_around(node)
    if is_rebound(source, variable):
        if scope is source.tree:
            return None
    elif site["is_global"] and (bound := lines_that_bind(source, source.tree, name)):
        # Where it is made, since the function that uses it may run in every step.
        line = next(last_line(x) for x in source.tree.body if last_line(x) >= max(bound)) + 1
        return Place(False, site["depth"], 0, len(name), name, partial(Insert, source, line))
    # What an object's method runs with, that method may first have to make.
    may_be_unset = "." in site["holder"] and not any(isinstance(x, LOOPS) for x in statements)
    bound = lines_that_bind(source, scope, name)
    for nesting, statement in enumerate(reversed(statements)):
        if not any(statement.lineno <= x < site["line"] for x in bound):
            insert = partial(insert_before, source, statement)
            return Place(may_be_unset, site["depth"], nesting, len(name), name, insert)
    return None


def line_for_model(
    program: Program, model: dict[str, Any], template: str, whole: bool = False, helper: str = ""
) -> list[Edit]:
    """It goes before the outermost statement in which the model is used and not made.

    `{model}` stands for its name, or with `whole` for that of the module that it is a part of.
    `helper` defines a function that the line calls.
    """
    places = (
        place_for(program.source(x["file"]), x, x["holder"] + ("" if whole else x["path"]))
        for x in model["names"]
    )
    place = min(filter(None, places), key=lambda x: x[:-1], default=None)
    if not place:
        raise Unpatchable("no variable of the script holds the model before it is called")
    line = place.insert(template.format(model=place.name))
    if helper:
        return [*prelude.with_helper(line.source, helper), line]
    return [*(prelude.after_torch(line.source, []) if "torch." in template else []), line]
