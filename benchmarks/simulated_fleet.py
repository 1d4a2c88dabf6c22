"""Reports of many cards, made from one real report by varying its figures."""

import json
import random
from pathlib import Path
from typing import Any

CARDS_IN_A_HOST = 8


def vary(report: dict[str, Any], card: int, spread: float, speeds: dict[str, float]) -> None:
    """Make `report` another card's. `speeds` has a factor for a section, or for "all"."""
    chance = random.Random(card)
    host, index = divmod(card, CARDS_IN_A_HOST)
    report["system"].update(
        hostname=f"node{host:03}", device=f"cuda:{index}", gpu_uuid=f"GPU-{card:08x}"
    )
    for case in report["cases"]:
        speed = speeds.get(case["section"], speeds.get("all", 1))
        for holder, keys in (
            (case, ("value", "ci_low", "ci_high")),
            (case["sustained"], ("value",)),
        ):
            factor = speed * chance.gauss(1, spread)
            for key in filter((holder or {}).get, keys):
                holder[key] *= factor if case["higher_is_better"] else 1 / factor


def save(folder: Path, report: dict[str, Any]) -> Path:
    system = report["system"]
    file: Path = folder / system["hostname"] / system["device"].replace(":", "") / "report.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(report, indent=2))
    return file
