"""What is said of the kernels themselves."""

import pytest
from harness import CAPTURES, found
from simulated import Simulation


@pytest.mark.parametrize(("streams", "causes"), [(1, ["low-occupancy"]), (8, [])])
def test_small_kernels_can_fill_the_card_together(gpuscope, streams, causes):
    run = Simulation()
    for _ in range(6):
        for number in range(8):
            run.launch("small", 2000, stream=number % streams, grid=[66, 1, 1])
        run.wait()
    assert found(gpuscope.analyze(run.save())) == causes


def test_counters_go_to_their_own_kernels_in_the_timeline(gpuscope):
    report = gpuscope.analyze(CAPTURES / "passes.sqlite.gz", CAPTURES / "passes.csv.gz")
    occupancy = {
        x["name"].split("::")[1]: x["occupancy"] for x in report["kernels"] if x["measured"]
    }
    assert occupancy["iterate(float *, int, int)"] == pytest.approx(0.8810)
    assert occupancy["pass<(bool)1, (bool)0, (bool)0>(float *)"] == pytest.approx(0.6914)
    assert occupancy["pass<(bool)0, (bool)1, (bool)0>(float *)"] == pytest.approx(0.6885)
    assert (report["kernels"][0]["bound"], report["kernels"][0]["calls"]) == ("compute", 23)
    assert found(report) == ["memory-bound"]


def test_channels_first_is_named_where_a_larger_batch_would_not_help(gpuscope):
    run = Simulation()
    for _ in range(6):
        run.launch("void cudnn::engines_precompiled::nchwToNhwcKernel<__half>", 2000)
        run.launch("sm90_xmma_fprop_implicit_gemm_f16f16", 6000)
        run.launch("void at::native::batch_norm_backward_kernel<float>", 2000, grid=[32, 1, 1])
    conversions, norm = gpuscope.analyze(run.save())["findings"]
    assert (conversions["cause"], norm["cause"]) == ("memory-bound", "low-occupancy")
    assert conversions["speedup"] == pytest.approx(10 / 8, rel=0.01)
    assert "channels last" in conversions["fix"]
    assert norm["fix"] == conversions["fix"]


@pytest.mark.parametrize(
    ("names", "causes"), [(["scale", "shift", "clamp"], ["memory-bound"]), (["sweep"] * 3, [])]
)
def test_sweeps_of_one_hand_written_kernel_are_no_chain_to_fuse(gpuscope, names, causes):
    run = Simulation()
    for _ in range(6):
        for name in names:
            run.launch(name, 200, grid=[65536, 1, 1], **{"registers per thread": 16})
        run.launch("solve", 600)
    assert found(gpuscope.analyze(run.save())) == causes


def test_an_autotuners_kernels_are_not_shown_as_the_heaviest(gpuscope):
    run = Simulation()
    run.launch("clear_the_cache", 200_000)
    for _ in range(8):
        run.step()
    kernels = gpuscope.analyze(run.save())["kernels"]
    outside = [(kernel["name"], kernel["outside_loop"]) for kernel in kernels[:2]]
    assert outside == [("clear_the_cache", True), ("layer", False)]
    text = gpuscope.run("analyze", "trace.json").stdout
    assert "The loop's heaviest kernel is layer." in text
    assert "Left out: 1 kernel that ran mostly outside" in text
    assert "clear_the_cache has 86% of all" in text
    assert text.count("clear_the_cache") == 1


@pytest.mark.parametrize(("last_end_us", "totals_us"), [(130, [100, 10, 20]), (90, [100, 70, 40])])
def test_a_kernel_that_is_launched_early_is_not_charged_for_its_wait(
    gpuscope, last_end_us, totals_us
):
    """Unless kernels overtake each other, which shows that they did not wait."""
    run = Simulation()
    spans_us = {"a": (0, 100), "b": (40, 110), "c": (50, last_end_us)}
    for step in range(6):
        for name, (start_us, end_us) in spans_us.items():
            at_us = 2000 + 200 * step + start_us
            run.event("kernel", name, at_us, end_us - start_us, track=(0, 7), device=0, stream=7)
    totals_s = {x["name"]: x["total_s"] for x in gpuscope.analyze(run.save())["kernels"]}
    assert [totals_s[x] for x in spans_us] == pytest.approx([6e-6 * x for x in totals_us])
