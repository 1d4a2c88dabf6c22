"""`ops`, `lines`, `modules`, and what the summary says of FLOPs and limits."""

import json
from contextlib import ExitStack

import pytest
from harness import ROOT, write
from simulated import Simulation
from simulated_torch import MATMUL, Torch, looping

CARDS = json.loads((ROOT / "data/cards.json").read_text())["cards"]
H200 = next(card for card in CARDS if card["model"] == "H200")
MEASURED = {x["figure"]: (x["low"] + x["high"]) / 2 for x in H200["expected"]}
FACTORS = "bf16[4096,2048] bf16[2048,8192]"
FLOPS = 2 * 4096 * 2048 * 8192
MATMUL_S = FLOPS / (1e12 * MEASURED["gemm.bf16"])
RELU_S = 2 * 2 * 4096 * 8192 / (1e9 * MEASURED["bandwidth.copy"])


def training(run):
    """700 µs: a layer on line 10, its activation on line 11, and the layer's gradient."""
    forward = run.numbered()
    frames = ("train.py(10): step", "nn.Module: Linear_0", "torch/nn/linear.py(125): forward")
    with run.at(*frames), run.calling("linear"), run.calling("mm", FACTORS, **forward):
        run.launch(MATMUL, 180)
        run.launch("cublasLt::splitKreduce_kernel", 20)
    with run.at("train.py(11): step"):
        run.op("relu", "bf16[4096,8192]", 50)
    with run.differentiating("MmBackward0", forward):
        run.op("mm", FACTORS, 200)
        run.op("mm", FACTORS, 220)
    with run.differentiating("torch::autograd::AccumulateGrad", None):
        run.op("mine::store", "bf16[2048,8192]", 30)


def lines_of(report):
    return [(x["line"], round(1e6 * x["gpu_s"])) for x in report["lines"]]


def test_each_kernel_counts_once_for_its_operator(gpuscope):
    ops = gpuscope.analyze(looping(training).save())["ops"]
    assert [(x["name"], x["backward"], x["calls"], x["flops"]) for x in ops] == [
        ("aten::mm", True, 8, 8 * FLOPS),
        ("aten::mm", False, 4, 4 * FLOPS),
        ("aten::relu", False, 4, 4 * 4096 * 8192),
        ("mine::store", True, 4, None),
    ]
    assert [1e6 * x["total_s"] for x in ops] == pytest.approx([1680, 800, 200, 120])
    limits_s = [8 * MATMUL_S, 4 * MATMUL_S, 4 * RELU_S, None]
    assert [x["limit_s"] for x in ops] == pytest.approx(limits_s)
    assert (ops[0]["shapes"], ops[0]["dtype"]) == ([[4096, 2048], [2048, 8192]], "bf16")
    assert [(x["where"]["line"], x["module"]) for x in ops[1:3]] == [(10, "Linear_0"), (11, None)]


def test_the_backward_pass_counts_for_the_forward_line_and_module(gpuscope):
    report = gpuscope.analyze(looping(training).save())
    assert lines_of(report) == [(10, 4 * 650), (11, 4 * 50)]
    assert [x["share"] for x in report["lines"]] == pytest.approx([650 / 700, 50 / 700])
    assert [(x["name"], x["share"]) for x in report["modules"]] == [
        ("Linear", pytest.approx(650 / 700))
    ]


def test_a_gradient_whose_forward_pass_was_not_recorded_has_no_line(gpuscope):
    run = Torch()
    missed, seen = run.numbered(), run.numbered()
    with run.at("train.py(11): step"):
        run.op("relu", "bf16[8]", 10, **seen)
    for forward, length_us in ((seen, 20), (missed, 400)):
        with run.differentiating("Backward0", forward):
            run.op("mul", f"bf16[{length_us}]", length_us)
    assert lines_of(gpuscope.analyze(run.save())) == [(11, 30)]


def test_the_summary_relates_a_step_to_the_card(gpuscope):
    report = gpuscope.analyze(looping(training, steps=8).save())
    summary, step_s = report["summary"], report["step"]["ms"] / 1e3
    assert summary["flops_per_step"] == pytest.approx(3 * FLOPS)
    assert summary["mfu"] == pytest.approx(3 * FLOPS / step_s / 989e12, rel=0.01)
    assert summary["headroom"] == pytest.approx(step_s / (3 * MATMUL_S + RELU_S + 30e-6), rel=0.01)
    assert (summary["operator_coverage"], summary["line_coverage"]) == (1, 1)


@pytest.mark.parametrize(
    ("kernel", "peak"),
    [
        ("nvjet_sm90_sss_tf32_128x128_32x6_4x2_h_bz_TNT", 494.5e12),
        ("ampere_sgemm_128x64_nn", 67e12),
    ],
)
def test_the_kernel_tells_which_peak_fp32_is_held_to(gpuscope, kernel, peak):
    run = looping(Torch.op, "mm", FACTORS.replace("bf16", "fp32"), 4000, kernel)
    mfu = gpuscope.analyze(run.save())["summary"]["mfu"]
    assert mfu == pytest.approx(FLOPS / 4e-3 / peak, rel=0.01)


def test_under_autocast_a_matmul_has_the_type_that_it_runs_in(gpuscope):
    def step(run):
        with run.calling("mm", "fp32[4096,2048] bf16[2048,8192]"):
            with run.calling("to"):
                run.op("copy_", "bf16[4096,2048] fp32[4096,2048]", 15)
            run.op("mm", FACTORS, 200)

    report = gpuscope.analyze(looping(step).save())
    assert [(x["name"], x["dtype"], x["calls"]) for x in report["ops"]] == [
        ("aten::mm", "bf16", 4),
        ("aten::copy_", "bf16", 4),
    ]
    rate = FLOPS / (report["step"]["ms"] / 1e3)
    assert report["summary"]["mfu"] == pytest.approx(rate / 989e12, rel=0.01)


def test_an_unknown_card_has_flops_but_no_limits(gpuscope):
    trace = json.dumps(looping(training).trace()).replace("NVIDIA H200", "NVIDIA Z1")
    report = gpuscope.analyze(write("trace.json", trace))
    assert report["summary"]["flops_per_step"] == pytest.approx(3 * FLOPS)
    assert (report["summary"]["mfu"], report["summary"]["headroom"]) == (None, None)
    assert {x["limit_s"] for x in report["ops"]} == {None}


def test_a_matmul_that_no_operator_claims_leaves_the_flops_unknown(gpuscope):
    def step(run):
        training(run)
        run.launch(MATMUL, 300)

    summary = gpuscope.analyze(looping(step).save())["summary"]
    assert (summary["flops_per_step"], summary["mfu"]) == (None, None)
    assert summary["operator_coverage"] == pytest.approx(0.7)


def test_an_upload_is_not_held_to_the_memorys_rate(gpuscope):
    run = Torch()
    with run.calling("copy_", "fp32[1000000] fp32[1000000]"):
        run.upload(4_000_000, 100)
    assert [x["limit_s"] for x in gpuscope.analyze(run.save())["ops"]] == [None]


def test_a_trace_without_operators_has_no_tables(gpuscope):
    report = gpuscope.analyze(looping(Simulation.step).save())
    assert (report["ops"], report["lines"], report["modules"]) == (None, None, None)


def test_the_librarys_line_is_shown_behind_the_users(gpuscope):
    library = "/env/site-packages/transformers"

    def step(run):
        with run.at("run.py(30): <module>", f"{library}/trainer.py(2000): train"):
            for line, length_us in ((70, 200), (90, 600)):
                inner = "/env/site-packages/torch/nn/functional.py(5): linear"
                with run.at(f"{library}/llama.py({line}): forward", inner):
                    run.op("mm", FACTORS, length_us)

    report = gpuscope.analyze(looping(step).save())
    (line,) = report["lines"]
    assert (line["file"], line["line"], line["share"]) == ("run.py", 30, 1)
    assert [(x["file"], x["line"], x["share"]) for x in line["within"]] == [
        (f"{library}/llama.py", 90, pytest.approx(0.75)),
        (f"{library}/llama.py", 70, pytest.approx(0.25)),
    ]
    assert report["ops"][0]["library"]["line"] == 90


def test_frames_that_are_ranges_give_the_function_and_the_module(gpuscope):
    def step(run):
        for layer in range(2):
            with run.within(f"nn.Module: Block_{layer}", "python_function"):
                run.pause(1)
                with run.within("model.py(7): forward", "python_function"):
                    run.op("mm", FACTORS, 200)

    report = gpuscope.analyze(looping(step).save())
    assert lines_of(report) == [(7, 1600)]
    assert report["ops"][0]["where"]["line_starts_function"]
    assert [x["name"] for x in report["modules"]] == [report["ops"][0]["module"]] == ["Block"]


@pytest.mark.parametrize("layers", [6, 1])
def test_layers_are_not_taken_for_steps(gpuscope, layers):
    run = Torch()
    for _ in range(60 // layers):
        for layer in range(layers):
            with run.at("infer.py(5): main", f"nn.Module: Block_{layer}"):
                run.op("mm", FACTORS, 199)
                run.op("relu", "bf16[4096,8192]", 49)
    run.wait()
    report = gpuscope.analyze(run.save())
    assert report["step"]["ms"] == pytest.approx(layers * 0.25)
    assert report["summary"]["flops_per_step"] == pytest.approx(layers * FLOPS)


def test_inference_that_logs_now_and_then_has_a_step_for_each_pass(gpuscope):
    run = Torch()
    for step in range(148):
        for module, name in ("Stem_0", "mm"), ("Body_0", "relu"), ("Head_0", "sigmoid"):
            with run.at("infer.py(5): main", f"nn.Module: {module}"):
                run.op(name, FACTORS if name == "mm" else "bf16[4096,8192]", 99)
        if step % 37 == 0:
            with run.at("infer.py(7): main"):
                run.op("max", "bf16[4096,8192]", 20)
                run.read()
    assert gpuscope.analyze(run.save())["step"]["ms"] == pytest.approx(0.3)


def test_a_graph_of_equal_kernels_is_one_step(gpuscope):
    run = Simulation()
    for replay in range(1, 11):
        run.call("cudaGraphLaunch", 10, correlation=replay)
        for at in range(100):
            ids = {"device": 0, "stream": 7, "correlation": replay}
            run.event("kernel", "same", run.now_us + 20 * at, 19, (0, 7), **ids)
        run.call("cudaDeviceSynchronize", 2005)
        run.pause(5)
    step = gpuscope.analyze(run.save())["step"]
    assert (step["count"], step["ms"]) == (10, pytest.approx(2.02))


HUGE = 2**63 - 1
ROWS = json.loads((ROOT / "data/operators.json").read_text())["operators"]


@pytest.mark.parametrize(
    ("tensor", "number"),
    [
        (f"bf16[{HUGE},{HUGE},{HUGE},{HUGE}]/[{HUGE},0,{-HUGE},1]", HUGE),
        (f"bf16[{-HUGE - 1},3,-1]/[1,1,1]", -HUGE - 1),
        ("fp32[0,0,0,0]", 0),
        ("fp32[]", -1),
        ("fp32[1000000,1000000]", 1),
        (f"fp32[{'2,' * 99}2]/[]", 2),
    ],
    ids=["huge", "negative", "empty", "scalar", "beyond the card", "100 axes"],
)
def test_absurd_inputs_give_no_absurd_figures(gpuscope, tensor, number):
    def step(run):
        for row in ROWS:
            words = [
                tensor if x[:2] in ("fp", "bf", "in") else f"[{number}]"
                for x in row["example"]["inputs"].split()
            ]
            run.op(row["names"].split()[0], " ".join(words), 100)

    report = gpuscope.analyze(looping(step, steps=2).save())
    assert len(report["ops"]) == len(ROWS)
    assert all(0 <= (x[key] or 0) < 1e22 for x in report["ops"] for key in ("flops", "bytes"))
    assert 0 <= (report["summary"]["mfu"] or 0) <= 2
    assert not {"nan", "inf", "-nan"} & set(gpuscope.run("report", "analysis").stdout.split())


def test_a_deep_recursion_with_long_names_keeps_its_line(gpuscope):
    run = Torch()
    with ExitStack() as frames:
        for frame in (f"{'x' * 10**6}.py(1): main", f"nn.Module: {'1' * 10**6}"):
            frames.enter_context(run.within(frame, "python_function"))
            run.pause(1)
        for _ in range(2000):
            frames.enter_context(run.within("tree.py(4): visit", "python_function"))
            frames.enter_context(run.calling("mine::visit"))
            run.launch("kernel", 10)
    report = gpuscope.analyze(run.save())
    assert lines_of(report) == [(4, 20_000)]
    assert len(report["modules"][0]["name"]) <= 1024


def test_a_pause_in_every_third_training_step_does_not_join_them(gpuscope):
    run = Torch()
    for step in range(30):
        forward = run.numbered()
        run.op("mm", "bf16[4096,4096] bf16[4096,4096]", 200, MATMUL, **forward)
        run.op("relu", "bf16[4096,4096]", 20)
        with run.differentiating("MmBackward0", forward):
            run.op("sum", "bf16[4096,4096]", 20)
        if step % 3 == 0:
            run.pause(3000)
    assert gpuscope.analyze(run.save())["summary"]["flops_per_step"] == pytest.approx(2 * 4096**3)


@pytest.mark.parametrize(("unknown_us", "notes"), [(10, 0), (600, 1)])
def test_kernels_that_the_headroom_cannot_judge_are_named_as_not_seen(gpuscope, unknown_us, notes):
    def step(run):
        run.good_matmul()
        run.launch("own_attention", unknown_us)

    report = gpuscope.analyze(looping(step, steps=8).save())
    assert report["summary"]["headroom"] is not None
    assert sum("headroom of kernels" in x for x in report["unseen"]) == notes


@pytest.mark.parametrize(("rows", "bound"), [(32, "memory"), (4096, "compute")])
def test_a_matmul_of_few_rows_is_bound_by_memory(gpuscope, rows, bound):
    run = looping(lambda x: x.op("mm", f"bf16[{rows},4096] bf16[4096,8192]", 400, MATMUL))
    assert gpuscope.analyze(run.save())["kernels"][0]["bound"] == bound
