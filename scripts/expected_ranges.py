"""Print the `expected` list for data/cards.json, from reports of healthy cards of one model."""

import json
import sys
from collections import defaultdict
from pathlib import Path

# The others measure the host as much as the card.
SECTIONS = (
    *("bandwidth", "gemm", "rect", "activations", "burn"),
    *("conv", "train", "transformer", "sdp", "llm"),
)
# From this many cards on, the lowest figure says enough about the model to come closer to it.
ENOUGH_CARDS = 5


def main() -> int:
    reports = [json.loads(Path(name).read_text()) for name in sys.argv[1:]]
    if len({report["system"]["device_name"] for report in reports}) != 1:
        print("Usage: expected_ranges.py REPORT..., all of one model", file=sys.stderr)
        return 2
    values: dict[tuple[str, str, int], list[float]] = defaultdict(list)
    for case in (case for report in reports for case in report["cases"]):
        if case["section"] in SECTIONS and case["higher_is_better"] and not case["shrunk_from"]:
            figure = f"{case['section']}.{case['name']}"
            how = (case["workload"], case.get("revision") or 0)
            values[(figure, *how)].append(case["value"])
            if case["sustained"] and case["section"] == "gemm":
                values[(f"{figure}.sustained", *how)].append(case["sustained"]["value"])

    cards = len({report["system"]["gpu_uuid"] for report in reports})
    lines = []
    for (figure, workload, revision), seen in values.items():
        # A sustained rate also depends on the room's temperature.
        hot = figure.endswith(".sustained") or figure.startswith("burn")
        share = 0.9 if cards >= ENOUGH_CARDS and not hot else 0.85
        low, high = (float(f"{x:.3g}") for x in (share * min(seen), 1.05 * max(seen)))
        entry = {"figure": figure, "low": low, "high": high, "workload": workload}
        if revision:
            entry["revision"] = revision
        lines.append(json.dumps(entry, ensure_ascii=False).replace(".0,", ","))
    print(",\n".join(lines))
    print(f"From {len(reports)} runs on {cards} cards.", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
