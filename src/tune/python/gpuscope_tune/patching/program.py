"""All that a change can go by: the survey, the diagnosis and the user's files."""

import ast
import contextlib
import functools
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Optional

from gpuscope_tune.patching import prelude
from gpuscope_tune.patching.edits import Edit, Keyword, Remove, Replace, insert_before
from gpuscope_tune.patching.source import Site, Source, Unpatchable, is_literal, is_named


class Program:
    def __init__(self, survey: dict[str, Any], diagnosis: dict[str, Any], cores: int) -> None:
        self.survey, self.diagnosis, self.cores = survey, diagnosis, cores
        self.switches: dict[str, Any] = survey["switches"]
        self.models: list[dict[str, Any]] = survey["models"]
        self.library: Optional[str] = (survey["library"] or {}).get("name")
        self.library_switches: dict[str, bool] = (survey["library"] or {}).get("switches", {})

    @functools.cached_property
    def sources(self) -> dict[str, Source]:
        sources = {}
        for path, digest in self.survey["files"].items():
            contents = Path(path).read_bytes() if os.path.isfile(path) else b""
            if hashlib.sha256(contents).hexdigest() != digest:
                raise Unpatchable(f"{os.path.basename(path)} has changed since the first run")
            # A module that was imported from a cache may be of another Python.
            with contextlib.suppress(SyntaxError, ValueError):
                sources[path] = Source(path, contents)
        return sources

    def source(self, path: Optional[str]) -> Source:
        if path is None:
            raise Unpatchable("the program has no script of its own")
        if path not in self.sources:
            raise Unpatchable(f"{os.path.basename(path)} is no Python source of the program")
        return self.sources[path]

    @property
    def script(self) -> Source:
        return self.source(self.survey["script"])

    def share(self, *causes: str) -> float:
        """Of the original's steady time."""
        return float(sum(x["share"] for x in self.diagnosis["time"] if x["cause"] in causes))

    def kernel_share(self, *words: str) -> float:
        """That of the kernels with any of these in their names."""
        kernels = (x for x in self.diagnosis["kernels"] if any(y in x["name"] for y in words))
        return self.busy_share * float(sum(x["share"] or 0 for x in kernels))

    @property
    def busy_share(self) -> float:
        return 1 - float(self.diagnosis["summary"]["idle_share"] or 0)

    def has_call(self, kind: str) -> bool:
        return any(x["kind"] == kind for x in self.survey["calls"])

    def at_start(self, *lines: str) -> list[Edit]:
        return prelude.after_torch(self.script, list(lines))

    def nodes(self) -> Iterator[tuple[Source, ast.AST]]:
        return ((source, x) for source in self.sources.values() for x in source.nodes)

    def calls(self, *names: str) -> list[tuple[Source, ast.Call]]:
        return [(source, x) for source in self.sources.values() for x in source.calls(*names)]

    def imports(self, *packages: str) -> bool:
        statements = (x for _, x in self.nodes() if isinstance(x, prelude.IMPORTS))
        return any(prelude.packages_of(x) & set(packages) for x in statements)

    def without(self, *switches: str, unless: tuple[object, ...]) -> list[Edit]:
        """Removes each statement that sets one of them, by a call or by assignment."""
        edits: list[Edit] = []
        for source, node in self.nodes():
            if isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
                values = [*call.args, *(x.value for x in call.keywords)]
                name, value = call.func, next(iter(values), None)
            elif isinstance(node, ast.Assign) and len(node.targets) == 1:
                name, value = node.targets[0], node.value
            else:
                continue
            if is_named(name, *switches) and not is_literal(value, *unless):
                edits.append(Remove(source, node))
        return edits

    def with_keywords(self, site: Optional[Site], callee: str, **wanted: object) -> list[Edit]:
        """For the call that made an object."""
        if not site or site.get("through"):
            raise Unpatchable(f"a library makes the {callee}, and not the script")
        source = self.source(site["file"])
        call = source.call_at(site, callee)
        return [Keyword(source, call, name, literal(value)) for name, value in wanted.items()]

    def in_library(self, **wanted: object) -> list[Edit]:
        """Arguments of Lightning's Trainer, or TrainingArguments."""
        site = self.survey["library"]["site"]
        if site and site["through"][:1] == ["parse_args_into_dataclasses"]:
            return with_flags(self.source(site["file"]), site, wanted)
        callee = "TrainingArguments" if self.library == "trainer" else "Trainer"
        return self.with_keywords(site, callee, **wanted)

    def without_library_argument(self, name: str, default: object) -> list[Edit]:
        calls = self.calls("Trainer", "TrainingArguments", "Seq2SeqTrainingArguments")
        site = (self.survey["library"] or {}).get("site")
        if site and isinstance(call := self.source(site["file"]).node_at(site), ast.Call):
            calls.append((self.source(site["file"]), call))  # It may be of a subclass.
        by_name: list[Edit] = [
            Replace(source, source.span(keyword.value), literal(default))
            for source, call in calls
            for keyword in call.keywords
            if keyword.arg == name and not is_literal(keyword.value, default)
        ]
        if by_name or self.library_switches.get(name, default) == default:
            return by_name
        return self.in_library(**{name: default})  # It comes in a dictionary, or as a flag.


def with_flags(source: Source, site: Site, wanted: dict[str, object]) -> list[Edit]:
    """For the words that Hugging Face's parser reads, of which the last counts."""
    if None in wanted.values():
        raise Unpatchable("the command line gives it, so take it out there")
    words = ", ".join(literal(f"--{name}={value}") for name, value in wanted.items())
    node = source.node_at(site)
    statement = source.statements_around(node)[0]
    imports = any(prelude.binds(x, "sys") for x in source.tree.body)
    edits: list[Edit] = [] if imports else [insert_before(source, statement, "import sys")]
    given: list[ast.expr] = []
    if isinstance(node, ast.Call):
        given = [*node.args[:1], *(x.value for x in node.keywords if x.arg == "args")]
    if not given:
        return [*edits, insert_before(source, statement, f"sys.argv += [{words}]")]
    start, end = source.span(given[0])
    more = Replace(source, (end, end), f" + [{words}]")
    if isinstance(given[0], (ast.List, ast.Subscript)):
        return [more]
    around = Replace(source, (start, start), "("), Replace(source, (end, end), " or sys.argv[1:])")
    return [*edits, *around, more]


def literal(value: object) -> str:
    return f'"{value}"' if isinstance(value, str) else repr(value)
