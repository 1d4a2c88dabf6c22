"""The kinds of edit, and how those of several changes are made in one file."""

import ast
import bisect
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Union

from gpuscope_tune.patching.source import Source, Unpatchable, first_line, last_line


@dataclass(frozen=True)
class Insert:
    """Code before this line, and as far indented as the line `like`."""

    source: Source
    line: int
    code: str
    like: int = 0


@dataclass(frozen=True)
class Replace:
    source: Source
    span: tuple[int, int]
    code: str

    @property
    def line(self) -> int:
        return bisect.bisect(self.source.starts, self.span[0])


@dataclass(frozen=True)
class Remove:
    source: Source
    statement: ast.stmt

    @property
    def line(self) -> int:
        return self.statement.lineno


@dataclass(frozen=True)
class Keyword:
    """Gives the call this argument, in place of any that it has."""

    source: Source
    call: ast.Call
    name: str
    code: str

    @property
    def line(self) -> int:
        return self.call.lineno


@dataclass(frozen=True)
class Wrap:
    """Makes these lines the body of `header`."""

    source: Source
    line: int
    last_line: int
    header: str


Edit = Union[Insert, Replace, Remove, Keyword, Wrap]


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def insert_before(source: Source, statement: ast.stmt, code: str) -> Insert:
    if not source.starts_line(statement):
        raise Unpatchable(f"{source.place(statement.lineno)} holds more than one statement")
    return Insert(source, first_line(statement), code, like=statement.lineno)


def wrap(source: Source, statements: list[ast.stmt], header: str) -> Wrap:
    first, last = statements[0], statements[-1]
    if not source.starts_line(first):
        raise Unpatchable(f"{source.place(first.lineno)} holds more than one statement")
    for node in (x for statement in statements for x in ast.walk(statement)):
        if isinstance(node, (ast.Constant, ast.JoinedStr)) and last_line(node) > node.lineno:
            text = source.text[slice(*source.span(node))]
            if any(x in text for x in ('"""', "'''", "\\" + source.newline)):
                raise Unpatchable(f"indenting {source.place(node.lineno)} would change a string")
    return Wrap(source, first_line(first), last_line(last), header)


def inserted(edit: Insert) -> Splice:
    source, at = edit.source, edit.source.starts[edit.line - 1]
    indent = source.indent(edit.like) if edit.like else ""
    return Splice(at, at, "".join(indent + x + source.newline for x in edit.code.split("\n")))


def removed(source: Source, statement: ast.stmt, all_removed: set[ast.stmt]) -> Splice:
    block = source.block_of(statement)
    empties_block = statement is block[0] and all_removed.issuperset(block)
    if empties_block or not source.has_own_lines(statement):
        return Splice(*source.span(statement), "pass")
    return Splice(source.starts[statement.lineno - 1], source.starts[last_line(statement)], "")


def appended(source: Source, call: ast.Call, arguments: list[str]) -> Iterator[Splice]:
    closing = source.span(call)[1] - 1
    end, token = source.token_ends[bisect.bisect(source.token_ends, (closing + 1, "")) - 1]
    given: list[ast.AST] = [*call.args, *call.keywords]
    if given and source.span(given[0])[1] == closing + 1:  # A generator shares its parentheses.
        opening = source.span(given[0])[0]
        yield Splice(opening, opening, "(")
        yield Splice(closing + 1, closing + 1, f", {', '.join(arguments)})")
    elif token == "," and not source.text[source.starts[last_line(call) - 1] : closing].strip():
        at, indent = (
            source.starts[last_line(call) - 1],
            source.indent(bisect.bisect(source.starts, end - 1)),
        )
        yield Splice(at, at, "".join(f"{indent}{x},{source.newline}" for x in arguments))
    else:
        yield Splice(end, end, {"(": "", ",": " "}.get(token, ", ") + ", ".join(arguments))


def with_keywords(source: Source, call: ast.Call, wanted: dict[str, str]) -> Iterator[Splice]:
    given = {x.arg: x.value for x in call.keywords}
    yield from (Splice(*source.span(given[x]), code) for x, code in wanted.items() if x in given)
    new = [f"{name}={code}" for name, code in wanted.items() if name not in given]
    if new and None in given:  # A dictionary after ** may hold the same names.
        *earlier, last = (x for x in call.keywords if x.arg is None)
        for one in earlier:
            following = call.keywords[call.keywords.index(one) + 1]
            yield Splice(source.span(one)[0], source.span(following)[0], "")
        merged = "".join(f"{source.text[slice(*source.span(x))]}, " for x in earlier)
        start, end = source.span(last.value)
        yield Splice(start, start, f"dict({{{merged}**" if earlier else "dict(")
        yield Splice(end, end, f"{'}' if earlier else ''}, {', '.join(new)})")
    elif new:
        yield from appended(source, call, new)


def splices_of(source: Source, edits: list[Edit]) -> list[Splice]:
    all_removed = {x.statement for x in edits if isinstance(x, Remove)}
    keywords: dict[ast.Call, dict[str, str]] = {}
    splices = []
    for edit in edits:
        if isinstance(edit, Insert):
            splices.append(inserted(edit))
        elif isinstance(edit, Replace):
            splices.append(Splice(*edit.span, edit.code))
        elif isinstance(edit, Remove):
            splices.append(removed(source, edit.statement, all_removed))
        elif isinstance(edit, Keyword):
            keywords.setdefault(edit.call, {})[edit.name] = edit.code
    for call, wanted in keywords.items():
        splices += with_keywords(source, call, wanted)
    # One within another goes with it. Those at one place keep the order that they came in.
    outermost = [x for x in splices if not any(y.start < x.start < y.end for y in splices)]
    return sorted(outermost, key=lambda x: x[:2])


def joined_wraps(edits: list[Edit]) -> list[Wrap]:
    wraps: list[Wrap] = []
    for one in sorted(
        (x for x in edits if isinstance(x, Wrap)), key=lambda x: (x.line, -x.last_line)
    ):
        if not wraps or one.line > wraps[-1].last_line:
            wraps.append(one)
        elif one.last_line > wraps[-1].last_line:
            wraps[-1] = Wrap(one.source, wraps[-1].line, one.last_line, one.header)
    return wraps


def edited_text(source: Source, edits: list[Edit]) -> str:
    text, splices = source.text, splices_of(source, edits)
    for splice in reversed(splices):
        text = text[: splice.start] + splice.text + text[splice.end :]

    def moved(offset: int, by: Iterable[Splice]) -> int:
        return offset + sum(len(x.text) - (x.end - x.start) for x in by)

    for one in reversed(joined_wraps(edits)):
        start, end = source.starts[one.line - 1], source.starts[one.last_line]
        start = moved(start, (x for x in splices if x.end <= start))
        end = moved(end, (x for x in splices if x.start < end))
        indent = source.indent(one.line)
        body = (
            indent + source.indent_step + x[len(indent) :]
            if x.strip() and x.startswith(indent)
            else x
            for x in io.StringIO(text[start:end], newline="")
        )
        text = f"{text[:start]}{indent}{one.header}{source.newline}{''.join(body)}{text[end:]}"
    return text


def edited_files(edits: Iterable[Edit]) -> dict[Source, bytes]:
    by_file: dict[Source, list[Edit]] = {}
    for edit in dict.fromkeys(edits):
        by_file.setdefault(edit.source, []).append(edit)
    files = {}
    for source, its_edits in by_file.items():
        text = edited_text(source, its_edits)
        try:
            compile(text, source.path, "exec")
        except SyntaxError as error:
            raise Unpatchable(f"{source.place(error.lineno or 1)} would not compile") from error
        if text != source.text:
            files[source] = text.encode(source.encoding)
    return files
