"""One of the user's files, and the places in it."""

import ast
import functools
import io
import itertools
import os
import re
import tokenize
from collections.abc import Iterator
from typing import Any, Optional

Site = dict[str, Any]  # As trial/sites.py makes them.
SCOPES = (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
LOOPS = (ast.For, ast.While)


class Unpatchable(Exception):
    """Its text says why, as a clause."""


def dotted(node: ast.AST) -> str:
    """Of `a.b.c`. What is no name in it is left out."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join(reversed([*parts, node.id] if isinstance(node, ast.Name) else parts))


def is_named(node: ast.AST, *endings: str) -> bool:
    return any(f".{dotted(node)}".endswith(f".{x}") for x in endings)


def is_literal(node: Optional[ast.AST], *values: object) -> bool:
    return isinstance(node, ast.Constant) and node.value in values


def last_line(node: Any) -> int:
    return int(node.end_lineno)


def first_line(statement: ast.stmt) -> int:
    return int(min(x.lineno for x in [statement, *getattr(statement, "decorator_list", [])]))


class Source:
    def __init__(self, path: str, contents: bytes) -> None:
        self.path, self.contents = path, contents
        self.encoding, _ = tokenize.detect_encoding(io.BytesIO(contents).readline)
        self.text = contents.decode(self.encoding)
        self.tree = ast.parse(self.text)
        self.lines = io.StringIO(self.text, newline="").readlines()
        self.starts = [0, *itertools.accumulate(map(len, self.lines))]
        self.newline = "\r\n" if self.lines and self.lines[0].endswith("\r\n") else "\n"
        self.nodes = list(ast.walk(self.tree))
        self.parents = {x: node for node in self.nodes for x in ast.iter_child_nodes(node)}

    def place(self, line: int) -> str:
        return f"{os.path.basename(self.path)}:{line}"

    def offset(self, line: int, byte_column: int) -> int:
        return self.starts[line - 1] + len(self.lines[line - 1].encode()[:byte_column].decode())

    def span(self, node: Any) -> tuple[int, int]:
        start = self.offset(node.lineno, node.col_offset)
        return start, self.offset(node.end_lineno, node.end_col_offset)

    def indent(self, line: int) -> str:
        text = self.lines[line - 1]
        return text[: len(text) - len(text.lstrip(" \t"))]

    @functools.cached_property
    def indent_step(self) -> str:
        nested = (x for x in self.nodes if isinstance(x, ast.stmt) and x.col_offset > 0)
        return next((self.indent(x.lineno) for x in nested if self.starts_line(x)), "    ")

    @functools.cached_property
    def token_ends(self) -> list[tuple[int, str]]:
        tokens = tokenize.generate_tokens(iter(self.lines).__next__)
        kept = (x for x in tokens if x.string.strip() and x.type != tokenize.COMMENT)
        return [(self.starts[x.end[0] - 1] + x.end[1], x.string) for x in kept]

    def starts_line(self, node: Any) -> bool:
        return not self.text[self.starts[node.lineno - 1] : self.span(node)[0]].strip()

    def has_own_lines(self, statement: ast.stmt) -> bool:
        rest = self.text[self.span(statement)[1] : self.starts[last_line(statement)]]
        return self.starts_line(statement) and bool(re.fullmatch(r"\s*(#.*)?\s*", rest))

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def scope_of(self, node: ast.AST) -> ast.AST:
        return next(x for x in self.ancestors(node) if isinstance(x, SCOPES))

    def statements_around(self, node: ast.AST) -> list[ast.stmt]:
        """Within its function, from the innermost. None within a lambda."""
        within = itertools.takewhile(lambda x: not isinstance(x, SCOPES), self.ancestors(node))
        return [x for x in [node, *within] if isinstance(x, ast.stmt)]

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = (value for _, value in ast.iter_fields(self.parents[statement]))
        return next(x for x in fields if isinstance(x, list) and statement in x)

    def calls(self, *names: str) -> list[ast.Call]:
        return [x for x in self.nodes if isinstance(x, ast.Call) and is_named(x.func, *names)]

    def node_at(self, site: Site) -> ast.AST:
        """The call that runs there. Where that cannot be told, the statement."""
        line, end = site["line"], site["end"]
        nodes = [x for x in self.nodes if isinstance(x, (ast.Call, ast.stmt))]
        spanning = [x for x in nodes if x.lineno <= line <= last_line(x)]
        calls = [x for x in spanning if isinstance(x, ast.Call)]
        if end:
            calls = [x for x in calls if [x.end_lineno, x.end_col_offset] == end]
        else:
            calls = [x for x in calls if line in (x.lineno, last_line(x.func))]
        if len(calls) == 1:
            return calls[0]
        if not spanning:
            raise Unpatchable(f"{self.place(line)} holds no statement")
        return max((x for x in spanning if isinstance(x, ast.stmt)), key=self.span)

    def call_at(self, site: Site, *likely_names: str) -> ast.Call:
        node = self.node_at(site)
        named = [x for x in self.calls(*likely_names) if node in self.ancestors(x)]
        if isinstance(node, ast.Call):
            return node
        if len(named) != 1:
            raise Unpatchable(f"the call at {self.place(site['line'])} cannot be told from others")
        return named[0]
