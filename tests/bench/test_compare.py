import json
from pathlib import Path

import pytest
from harness import case, recorded, refusal, save, scaled


def compare(gpuscope, before, after, *flags):
    done = gpuscope.run("compare", save(before, "a.json"), save(after, "b.json"), "--json", *flags)
    assert done.returncode in (0, 1), done.stderr
    result = json.loads(done.stdout)
    result["status"] = done.returncode
    for key in ("figures", "not_compared"):
        result[key] = {entry["id"]: entry for entry in result[key]}
    return result


def test_a_run_is_the_same_as_itself(gpuscope):
    result = compare(gpuscope, recorded(), recorded(), "--max-regression", "0%")
    assert {(x["ratio"], x["verdict"]) for x in result["figures"].values()} == {(1, "same")}
    assert {"gemm.fp16.sustained", "launch.kernel_launch"} <= set(result["figures"])
    assert (result["status"], result["differences"], result["not_compared"]) == (0, [], {})


@pytest.mark.parametrize(
    ("figure", "factor", "verdict", "status"),
    [
        ("gemm.bf16", 0.995, "same", 0),
        ("gemm.bf16", 0.97, "worse", 0),
        ("gemm.bf16", 0.94, "worse", 1),
        ("gemm.bf16", 1.2, "better", 0),
        ("jitter.latency", 1.1, "worse", 1),
        ("jitter.latency", 0.8, "better", 0),
        ("maxseq.encoder", 0.98, "same", 0),
    ],
)
def test_a_change_is_called_by_its_direction_and_size(gpuscope, figure, factor, verdict, status):
    after = scaled(recorded(), factor, figure.split(".")[0])
    result = compare(
        gpuscope, recorded(), after, "--max-regression", "5%", "--only", figure.split(".")[0]
    )
    found = result["figures"][figure]
    assert (found["ratio"], found["verdict"]) == (pytest.approx(factor), verdict)
    assert found["ratio_low"] < factor < found["ratio_high"]
    assert result["status"] == status


def test_a_wide_interval_hides_a_change_and_no_gate_means_no_failure(gpuscope):
    after = scaled(recorded(), 0.9, "bandwidth")
    copy = case(after, "bandwidth", "copy")
    copy["ci_high"] = copy["value"] * 1.15
    result = compare(gpuscope, recorded(), after)
    assert [result["figures"][f"bandwidth.{x}"]["verdict"] for x in ("copy", "add")] == [
        "same",
        "worse",
    ]
    assert result["status"] == 0
    gated = compare(gpuscope, recorded(), after, "--max-regression", "5%")["gate"]
    assert gated["failures"][0].startswith("bandwidth.copy is 10.0% worse, and too noisy")


def test_figures_of_different_sizes_are_not_compared_and_it_says_so(gpuscope):
    after = recorded()
    case(after, "gemm", "fp16").update(workload="4096³", shrunk_from="8192³", value=1)
    after["system"].update(driver_version="590.1", power_limit_w=690)
    result = compare(gpuscope, recorded(), after, "--max-regression", "5")
    assert (result["status"], "gemm.fp16" in result["figures"]) == (1, False)
    assert result["differences"] == [
        {"what": "power limit", "before": "700 W", "after": "690 W"},
        {"what": "driver", "before": "580.178.04", "after": "590.1"},
    ]
    table = gpuscope.run("compare", "a.json", "b.json", "--out", "saved").stdout
    assert "The sizes differ: 8192³ against 4096³.\n    gemm.fp16\n" in table
    assert "580.178.04 → 590.1" in table
    assert json.loads(Path("saved/compare.json").read_text())["schema"] == "gpuscope-compare/1"


def test_a_figure_that_gpuscope_moved_is_named_and_passes_no_gate(gpuscope):
    after = scaled(recorded(), 1.2, "transformer", "bandwidth")
    case(after, "transformer", "encoder")["revision"] = 1
    figures = compare(gpuscope, recorded(), after)["figures"]
    assert [name for name, one in figures.items() if one["revised"]] == ["transformer.encoder"]
    done = gpuscope.run("compare", "a.json", "b.json", "--max-regression", "5%")
    assert done.returncode == 2
    assert done.stdout.count("better by 20.0%, revised") == 1
    assert "changed how it runs transformer.encoder, so" in " ".join(done.stdout.split())
    assert compare(gpuscope, after, after, "--max-regression", "5%")["status"] == 0


@pytest.mark.parametrize("status", ["wrong_result", "failed", "out_of_memory", "skipped"])
def test_a_figure_that_is_lost_fails_the_gate(gpuscope, status):
    after = recorded()
    case(after, "gemm", "fp16").update(status=status, value=None, reason="why")
    result = compare(gpuscope, recorded(), after, "--max-regression", "5%")
    assert (result["status"], result["gate"]["passed"]) == (1, False)
    assert compare(gpuscope, after, recorded(), "--max-regression", "5%")["status"] == 0


def test_a_gate_passes_neither_half_a_run_nor_nothing(gpuscope):
    after = recorded()
    after["meta"]["status"] = "interrupted"
    assert compare(gpuscope, recorded(), after, "--max-regression", "5%")["status"] == 1
    assert "no figure to judge" in refusal(
        gpuscope.run("compare", "a.json", "a.json", "--only", "llm", "--max-regression", "5%")
    )


def test_a_legacy_figure_that_is_lost_or_of_another_size_or_device_is_no_match(gpuscope):
    after = recorded("legacy")
    after["bandwidth"]["d2d_copy_GBps"] = None
    after["gemm"]["gemm_fp16_ms"] *= (6144 / 8192) ** 3
    result = compare(gpuscope, recorded("legacy"), after, "--max-regression", "5%")
    assert result["gate"]["failures"] == ["bandwidth.copy has no figure any more"]
    assert "8192³ against 6144³" in result["not_compared"]["gemm.fp16"]["reason"]
    on_cpu = recorded()
    on_cpu["system"]["gpu_name"] = None
    assert "jitter.latency" in compare(gpuscope, after, on_cpu)["not_compared"]


def test_a_legacy_report_is_compared_where_its_sizes_allow(gpuscope):
    result = compare(gpuscope, recorded("legacy"), new := recorded())
    for figure, old in (
        ("gemm.fp16", 700),
        ("bandwidth.copy", 2900),
        ("conv.3x3", 1e5),
        ("train.batch_32", 2500),
        ("sdp.2048", 2e7 * 4 * 2048 * 16 * 128 / 1e12),
        ("jitter.latency", 31),
        ("maxbatch.small_cnn", 8000),
        ("activations.layernorm_gelu", 4 * 104.8576),
        ("rect.4096x8192x4096", 690),
    ):
        assert result["figures"][figure]["ratio"] == pytest.approx(
            case(new, *figure.split("."))["value"] / old
        )
    for figure, words in (
        ("gemm.fp32", "4096³ against 8192³"),
        ("transformer.encoder", "8 × 512 tokens"),
        ("maxseq.encoder", "within 1500 ms"),
        ("train.batch_128", "out of memory"),
        ("bandwidth.sum", "units differ"),
    ):
        assert words in result["not_compared"][figure]["reason"]
    assert "GPU-ML-Bench" in result["warnings"][0]
