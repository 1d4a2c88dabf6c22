"""Prints python/gpuscope/report.py: a class for each object of schemas/diagnosis.schema.json."""

import json
import textwrap
from pathlib import Path
from typing import Any

SCHEMA = json.loads((Path(__file__).parents[1] / "schemas/diagnosis.schema.json").read_text())
TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
# By their keys. Any other is named as its key is.
NAMES = {
    "error": "Uncaught",
    "steps": "StepTimes",
    "steady.count": "MeanStep",
    "partial": "PartialFix",
    "time": "TimeShare",
    "ops": "Operator",
    "typical_step": "Block",
    "at_peak": "MemoryHolder",
    "lines.where": "StepLine",
    "ops.backward": "StepOperator",
    "series.at_s": "MemorySeries",
    "processes": "CardProcess",
}
HEAD = '''"""A diagnosis as typed objects, with the keys of its JSON.

scripts/diagnosis_classes.py writes this file from the schema.
"""

from __future__ import annotations

from dataclasses import dataclass
'''


def name_of(key: str, node: dict[str, Any], is_item: bool) -> str:
    plain = (key.removesuffix("s") if is_item else key).title().replace("_", "")
    return NAMES.get(f"{key}.{next(iter(node['properties']))}", NAMES.get(key, plain))


class Classes:
    def __init__(self) -> None:
        self.nodes: dict[str, dict[str, Any]] = {"Report": SCHEMA}
        self.names = {id(SCHEMA): "Report"}

    def type_of(self, key: str, node: dict[str, Any], is_item: bool = False) -> str:
        if "$ref" in node:
            parts, node, is_item = node["$ref"].split("/")[1:], SCHEMA, False
            for part in parts:
                node = node[part]
            key = parts[-1]
        if "type" not in node:
            values = node.get("enum", [node.get("const")])
            return "str | None" if None in values else "str"
        kinds = node["type"] if isinstance(node["type"], list) else [node["type"]]
        types = dict(TYPES)
        if "array" in kinds:
            types["array"] = f"list[{self.type_of(key, node['items'], is_item=True)}]"
        if "object" in kinds:
            name = self.names.setdefault(id(node), name_of(key, node, is_item))
            if self.nodes.setdefault(name, node) is not node:
                raise ValueError(f"two objects would be named {name}; add one to NAMES")
            types["object"] = name
        return " | ".join(types[kind] for kind in kinds)

    def text_of(self, name: str) -> str:
        node, lines = self.nodes[name], ["", "", "@dataclass(frozen=True)", f"class {name}:"]
        for key, member in node["properties"].items():
            lines += [f"    # {x}" for x in textwrap.wrap(member.get("description", ""), 92)]
            # Only a line of `lines` has lines within it.
            absence = " | None" if key == "within" else ""
            lines.append(f"    {key}: {self.type_of(key, member)}{absence}")
        return "\n".join(lines)

    def text(self) -> str:
        texts: list[str] = []
        while len(texts) < len(self.nodes):
            texts.append(self.text_of(list(self.nodes)[len(texts)]))
        return "\n".join([HEAD.rstrip(), *texts])


if __name__ == "__main__":
    print(Classes().text())
