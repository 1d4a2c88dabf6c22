"""The verdicts of benchmarks/versus.py can go both ways."""

import shutil

import transfers
from harness import BUILD, fake_libraries
from targets import PairedRow, Row, gpu_verdicts


def verdicts(copy=(4200,) * 5, bf16=818, fused=3000, peak=4800):
    rows = [
        Row("bandwidth.d2d_copy_GBps", list(copy), [4180] * 5),
        Row("gemm.gemm_bf16_TFLOPS", [bf16] * 5, [800] * 5),
        Row("activations.GBps", [fused] * 5, [500] * 5),
    ]
    case = {"section": "bandwidth", "name": "copy", "value": 4200, "upper_bound": peak}
    return [verdict.met for verdict in gpu_verdicts(rows, [{"cases": [case]}] * 5)]


def test_each_target_fails_on_its_own():
    assert verdicts() == [True] * 5
    assert verdicts(copy=(4100,) * 5) == [False, True, True, True, True]
    assert verdicts(bf16=799) == [True, False, True, True, True]
    assert verdicts(fused=2900) == [True, True, False, True, True]
    assert verdicts(copy=(4200,) * 4 + (4100,)) == [True, True, True, False, True]
    assert verdicts(peak=4000) == [True, True, True, True, False]


def model_verdicts(
    train=(16, 16), encoder=15.5, attention=10, conv=10.1, decodes=((0.9, 0.81, 8e9),)
):
    rows = [Row(f"train_cnn.per_batch.{i}.imgs_per_s", [x], [10]) for i, x in enumerate(train)]
    rows += [
        Row("transformer.tokens_per_s", [encoder], [10]),
        Row("sdp_attention.cases.0.tflops", [attention], [10]),
        Row("conv.cases.0.imgs_per_s", [conv], [10]),
    ]
    reports = [
        {
            "cases": [],
            "llm": {"parameters": size, "decode": [{"bandwidth_share": x} for x in shares]},
        }
        for *shares, size in decodes
    ]
    return [verdict.met for verdict in gpu_verdicts(rows, reports)]


def test_each_model_target_fails_on_its_own():
    def missed(**figures):
        verdicts = model_verdicts(**figures)
        assert len(verdicts) == 6
        return [at for at, met in enumerate(verdicts) if not met]

    assert missed() == []
    assert missed(train=(16, 14.9)) == [0]
    assert missed(encoder=14.9) == [1]
    assert missed(attention=9.8) == [2]
    assert missed(conv=9.9) == [3]
    assert missed(decodes=[(0.87, 0.81, 8e9)]) == missed(decodes=[(None, 0.81, 8e9)]) == [4]
    assert missed(decodes=[(0.9, 0.79, 8e9)]) == missed(decodes=[(0.9, 8e9)]) == [5]
    assert missed(decodes=[(0.9, 0.81, 8e9), (0.9, 0.81, 1e9)]) == [4, 5]


def test_a_figure_that_is_missing_meets_no_target():
    case = {"section": "pcie", "name": "d2h", "value": None, "upper_bound": None}
    (verdict,) = gpu_verdicts([Row("pcie.h2d_GBps", [50], [50])], [{"cases": [case]}])
    assert not verdict.met
    assert "not measured: pcie d2h" in verdict.measured


def test_a_shorter_time_is_a_better_ratio():
    assert Row("jitter.p50_ms", [1], [2]).ratio == 2


def test_the_interval_of_fifteen_turns_runs_from_the_fourth_ratio_to_the_twelfth():
    assert Row("pcie.h2d_GBps", list(range(15, 0, -1)), [1] * 15).interval == (4, 12)
    assert Row("pcie.h2d_GBps", [3], [2]).interval == (1.5, 1.5)


def test_transfers_take_turns_with_the_peer(with_backends, monkeypatch):
    tools = with_backends(99).path.parents[1] / "tools"
    shutil.copytree(BUILD / "tools", tools)
    for name, value in fake_libraries("driver", "cublas").items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(transfers, "PAGEABLE_S", 0.2)
    report = {"system": {"device": "cuda:0"}, "pcie": {"d2h_pageable_buffer_bytes": 4_000_000}}
    asked = []
    (row,) = transfers.compare(tools, report, lambda *what: asked.append(what) or (lambda: 2.0))
    assert asked == [(False, False, 4_000_000)]
    assert row.path == "pcie.d2h_pageable_GBps"
    assert row.peers == [2] * len(row.ours)
    assert isinstance(row, PairedRow)


def test_paired_turns_are_compared_turn_by_turn():
    assert PairedRow("x", [1, 4, 9], [2, 1, 3]).ratio == 3
