"""What gpuscope must show, as checks on the rounds of one comparison."""

import math
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Report = dict[str, Any]

RATE_SECTIONS = ("bandwidth", "pcie", "gemm", "rect")
BURST_OR_COPY = re.compile(r"gemm\.gemm_[a-z0-9]+_TFLOPS|gemm\.rect\..*|bandwidth\.d2d_copy_GBps")
# From a section: its block in the report, what it is called, and the least ratio.
MODEL_TARGETS = {
    "train": ("train_cnn.", "ResNet-18 training at each batch", 1.5),
    "transformer": ("transformer.", "The encoder", 1.5),
    "sdp": ("sdp_attention.", "Attention at each length", 0.99),
    "conv": ("conv.", "Each convolution", 1.0),
}
# From the batches of decoding, in their order: the least share of the bandwidth.
DECODE_TARGETS = {1: 0.88, 32: 0.8}


@dataclass(frozen=True)
class Row:
    """One figure over all rounds."""

    path: str
    ours: list[float]
    peers: list[float]

    def gain(self, ours: float, peers: float) -> float:
        return peers / ours if self.path.endswith(("_ms", "_us", "_rel_l2")) else ours / peers

    @property
    def ratio(self) -> float:
        """Above 1 where gpuscope's figure is the better one."""
        return self.gain(statistics.median(self.ours), statistics.median(self.peers))

    @property
    def interval(self) -> tuple[float, float]:
        """Where the median of the turns' own ratios lies, with 95% confidence (94% from five)."""
        ratios = sorted(map(self.gain, self.ours, self.peers))
        count = len(ratios)
        cut, tail = 0, 1 + count
        while 40 * tail <= 2**count:  # 2.5% on each side, in whole numbers of any size.
            cut += 1
            tail += math.comb(count, cut + 1)
        return ratios[cut], ratios[-1 - cut]

    @property
    def spread(self) -> float:
        return max(self.ours) / min(self.ours) - 1


class PairedRow(Row):
    """One figure over many neighbouring calls."""

    @property
    def ratio(self) -> float:
        return statistics.median(map(self.gain, self.ours, self.peers))


@dataclass(frozen=True)
class Verdict:
    target: str
    measured: str
    met: bool


def figure(report: Report, path: str) -> float:
    value: Any = report
    for part in path.split("."):
        value = value[int(part)] if part.isdigit() else value[part]
    return float(value)


def lowest_ratio(
    target: str, least: float, rows: list[Row], sections: tuple[str, ...], reports: list[Report]
) -> Iterator[Verdict]:
    """A case of `sections` that has no figure misses the target."""
    lacking = sorted(
        {
            f"{case['section']} {case['name']}"
            for report in reports
            for case in report["cases"]
            if case["section"] in sections and case["value"] is None
        }
    )
    findings = [f"not measured: {', '.join(lacking)}"] if lacking else []
    if rows:
        worst = min(rows, key=lambda row: row.ratio)
        findings.insert(0, f"lowest of {len(rows)}: {worst.ratio:.3f}x, {worst.path}")
    if findings:
        met = not lacking and all(row.ratio >= least for row in rows)
        yield Verdict(f"{target} at least {least:g}x PyTorch's", "; ".join(findings), met)


def model_verdicts(rows: list[Row], reports: list[Report]) -> Iterator[Verdict]:
    for section, (block, target, least) in MODEL_TARGETS.items():
        own = [row for row in rows if row.path.startswith(block)]
        yield from lowest_ratio(target, least, own, (section,), reports)
    if models := [report["llm"] for report in reports if "llm" in report]:
        # With less free memory, a later round can fall back to the small model.
        sizes = sorted({(model["parameters"] or 0) / 1e9 for model in models})
        for at, (batch, least) in enumerate(DECODE_TARGETS.items()):
            decodes = (model["decode"][at:] for model in models)
            share = statistics.median((d and d[0]["bandwidth_share"]) or 0 for d in decodes)
            yield Verdict(
                f"Decode at batch {batch} at {least:.0%} of the bandwidth",
                f"{share:.1%}, {' and '.join(f'{size:.1f}B' for size in sizes)}",
                share >= least and len(sizes) == 1,
            )


def gpu_verdicts(rows: list[Row], reports: list[Report]) -> Iterator[Verdict]:
    by_path = {row.path: row for row in rows}
    rates = [row for row in rows if row.path.startswith(RATE_SECTIONS)]
    yield from lowest_ratio(
        "Every bandwidth, PCIe and GEMM figure", 0.99, rates, RATE_SECTIONS, reports
    )
    yield from model_verdicts(rows, reports)
    if bf16 := by_path.get("gemm.gemm_bf16_TFLOPS"):
        yield Verdict("bf16 GEMM ahead of PyTorch's", f"{bf16.ratio:.3f}x", bf16.ratio > 1)
    fused, copy = by_path.get("activations.GBps"), by_path.get("bandwidth.d2d_copy_GBps")
    if fused and copy:
        share = statistics.median(fused.ours) / statistics.median(copy.ours)
        yield Verdict("LayerNorm + GELU at 70% of copy bandwidth", f"{share:.1%}", share >= 0.7)
    if len(reports) >= 5 and (steady := [r for r in rows if BURST_OR_COPY.fullmatch(r.path)]):
        widest = max(steady, key=lambda row: row.spread)
        yield Verdict(
            f"{len(reports)} runs agree within 2% on burst GEMM and copy",
            f"widest {widest.spread:.2%}, {widest.path}",
            widest.spread <= 0.02,
        )
    shares = [
        (case["value"] / case["upper_bound"], f"{case['section']} {case['name']}")
        for report in reports
        for case in report["cases"]
        if case["upper_bound"]
    ]
    if shares:
        share, name = max(shares)
        yield Verdict("No figure above its physical peak", f"{share:.1%}, {name}", share <= 1)


def cpu_verdicts(rows: list[Row], reports: list[Report]) -> Iterator[Verdict]:
    (fp32,) = rows
    slowest_s = max(report["meta"]["duration_s"] for report in reports)
    yield Verdict("fp32 GEMM at least 0.9x the peer's", f"{fp32.ratio:.3f}x", fp32.ratio >= 0.9)
    yield Verdict(
        "--preset quick within 30 s",
        f"slowest {slowest_s:.1f} s on {reports[0]['system']['processors']} cores",
        slowest_s <= 30,
    )
