"""Finding the steps and the steady part, in simulated runs."""

import pytest
from harness import found
from simulated import Simulation


def test_warm_up_and_tear_down_are_kept_apart_unless_asked_for(gpuscope):
    run = Simulation()
    run.upload(10**9, 40_000)
    run.launch("initialize", 30)
    for pause_us in (500_000, 200_000, *[0] * 8):
        run.pause(pause_us)
        run.step(5000)
        run.wait()
    run.pause(300_000)
    run.launch("save", 50)
    report = gpuscope.analyze(run.save())
    assert (found(report), report["step"]["count"]) == ([], 10)
    assert report["devices"][0]["utilization"] > 0.99
    early = gpuscope.analyze("trace.json", "--from", "50ms", "--to", "0.45")
    assert (early["steady"]["from_s"], early["steady"]["to_s"]) == (0.05, 0.45)
    assert (found(early), early["devices"][0]["utilization"]) == (["host-stall"], 0)


def test_a_step_is_timed_on_the_device_though_the_host_runs_ahead(gpuscope):
    run = Simulation()
    for number in range(5):
        with run.within(f"ProfilerStep#{number}"):
            run.step(2500)
    run.wait()
    report = gpuscope.analyze(run.save())
    assert report["step"] == pytest.approx(
        {"count": 5, "ms": 10.004, "mean_ms": 10.004, "found_by": "markers", "traced_count": None}
    )
    assert found(report) == []


def test_a_warm_up_does_not_make_two_steps_pass_for_one(gpuscope):
    run = Simulation()
    for prefix, layers in [("setup", 50), ("tuning", 20), *[("layer", 20)] * 12]:
        for name in ["upload", "upload", *(f"{prefix}{layer}" for layer in range(layers))]:
            run.launch(name, 100)
    assert gpuscope.analyze(run.save())["step"]["ms"] == pytest.approx(22 * 0.101)


def test_a_graphs_layers_are_no_steps_although_its_other_kernels_were_tuned_before(gpuscope):
    run = Simulation()
    for name in 30 * ["embed"] + 30 * ["head"]:
        run.launch(name, 10)
    for _ in range(20):
        ids = {"device": 0, "stream": 7, "correlation": next(run.correlations)}
        run.call("cudaGraphLaunch", 5, correlation=ids["correlation"])
        for name in ["embed", *16 * [f"part{x}" for x in range(12)], "head"]:
            run.free_us[7] = max(run.now_us, run.free_us[7]) + 11
            run.event("kernel", name, run.free_us[7] - 10, 10, (0, 7), **ids)
    assert gpuscope.analyze(run.save())["step"]["count"] == 20
