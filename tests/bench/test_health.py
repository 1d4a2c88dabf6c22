"""The verdict, on a real H100's report and on changes to it."""

import json
from pathlib import Path

import pytest
import simulated_fleet
from harness import ROOT, case, recorded, save, scaled

CARDS = json.loads((ROOT / "data/cards.json").read_text())
SW_THERMAL = "sw_thermal_slowdown"

OLDER_CODE = "this build's kernels are for a much older card, so …"


def causes(report):
    return [problem["cause"] for problem in report["health"]["problems"]]


def test_a_real_card_is_healthy_and_measured_against_its_datasheet(gpuscope):
    report = gpuscope.judge(recorded(), "--check")
    assert (report["health"]["verdict"], report["health"]["card"]) == ("healthy", "H100 SXM")
    for section, name, peak in (
        ("gemm", "bf16", 989),
        ("gemm", "fp8", 1979),
        ("sdp", "2048", 989),
        ("bandwidth", "copy", 3350),
    ):
        one = case(report, section, name)
        assert one["share_of_peak"] == pytest.approx(one["value"] / peak)
        assert one["expected"]["low"] < one["value"] < one["expected"]["high"]
    assert case(report, "conv", "1x1")["peak_of"] == "memory"
    assert case(report, "conv", "3x3")["peak_of"] == "fp16"
    without = {one["section"] for one in report["cases"] if not one["share_of_peak"]}
    assert without == {"overlap", "accuracy", "maxbatch", "maxseq", "launch"}


def test_a_jobs_transfers_are_not_set_against_the_memorys_peak(gpuscope):
    report = recorded()
    upload = case(report, "pcie", "h2d")
    for section, name in (("together", "upload_alone"), ("interconnect", "peer_1")):
        report["cases"].append({**upload, "section": section, "name": name})
    report = gpuscope.judge(report)
    shared = case(report, "together", "upload_alone")
    assert shared["peak_of"] == "link"
    assert shared["share_of_peak"] == pytest.approx(upload["value"] / upload["upper_bound"])
    assert case(report, "interconnect", "peer_1")["share_of_peak"] is None


def test_a_real_card_that_another_process_loads_is_degraded(gpuscope):
    report = gpuscope.judge(recorded("h200_shared"))
    assert (report["health"]["verdict"], causes(report)) == ("degraded", ["another-process"])
    assert gpuscope.run("report", "run.json", "--check").returncode == 1


def lose_result(report, status):
    case(report, "gemm", "fp32").update(status=status, value=None, reason="it went wrong")


def add_burn(report, rates):
    load = {"section": "burn", "name": "load", "workload": "8192³ products in fp16", "value": 640}
    report["cases"].append(case(report, "rect", "8192x4096x8192") | load)
    report["burn"] = {"at_s": list(range(len(rates))), "rates": rates}


def nvlinks(up, of, to_switch=False):
    return {"up": list(range(up)), "down": list(range(up, of)), "to_switch": to_switch}


def ecc_off(report):
    for side in ("system", "afterwards"):
        report[side]["ecc"].update(corrected=None, uncorrected=None)
    return report


SIGNS = [
    ("heat", lambda r: r["system"]["throttle_reasons"].append("hw_thermal_slowdown")),
    ("heat", lambda r: scaled(r, 0.7, "gemm")["system"].update(throttle_reasons=[SW_THERMAL])),
    ("heat", lambda r: scaled(r, 0.7, "gemm")["afterwards"].update(thermal_slowdown_s=20)),
    ("slow", lambda r: scaled(r, 0.7, "gemm")["system"].update(throttle_reasons=["hw_slowdown"])),
    ("xid", lambda r: r["afterwards"].update(xids=[31, 119])),
    ("nvlink", lambda r: r["afterwards"].update(nvlink=nvlinks(17, 18))),
    ("nvlink", lambda r: r["afterwards"].update(nvlink=nvlinks(16, 18))),
    ("nvlink", lambda r: r["system"].update(nvlink=nvlinks(12, 18, to_switch=True))),
    ("ecc-errors", lambda r: ecc_off(r)["afterwards"]["ecc"].update(repair_pending=True)),
    ("ecc-errors", lambda r: ecc_off(r)["system"]["ecc"].update(repair_failed=True)),
    ("power-brake", lambda r: r["system"]["throttle_reasons"].append("hw_power_brake_slowdown")),
    ("power-limit", lambda r: r["system"].update(power_limit_w=600)),
    (
        "power-limit",
        lambda r: scaled(r, 0.7, "gemm")["system"].update(
            power_limit_w=400, default_power_limit_w=400
        ),
    ),
    ("narrow-link", lambda r: r["system"]["pcie_link"].update(cur_width=8)),
    ("narrow-link", lambda r: r["system"]["pcie_link"].update(cur_width=4, max_width=4)),
    ("narrow-link", lambda r: r["system"]["pcie_link"].update(cur_gen=3)),
    ("narrow-link", lambda r: scaled(r, 0.2, "pcie")),
    ("ecc-errors", lambda r: r["afterwards"]["ecc"].update(uncorrected=1)),
    ("ecc-errors", lambda r: r["afterwards"]["ecc"].update(corrected=11)),
    ("ecc-errors", lambda r: r["afterwards"]["ecc"].update(repair_pending=True)),
    ("ecc-errors", lambda r: r["afterwards"]["ecc"].update(repair_failed=True)),
    ("another-process", lambda r: r["system"].update(other_processes=1, busy_before=0.9)),
    ("another-process", lambda r: scaled(r, 0.3, "train")["afterwards"].update(other_processes=1)),
    ("another-process", lambda r: r["system"].update(gpu_name="NVIDIA H900", busy_before=1)),
    ("narrow-link", lambda r: r["system"]["pcie_link"].update(cur_gen=2, max_gen=2)),
    ("slow", lambda r: scaled(r, 0.6, "gemm")["meta"].update(deterministic=True)),
    ("slow", lambda r: scaled(r, 0.3, "transformer")),
    ("slow", lambda r: add_burn(r, [640] * 80 + [300] * 20)),
    ("another-process", lambda r: scaled(r, 0.5, "gemm")["system"].update(busy_before=1)),
    ("wrong-results", lambda r: lose_result(r, "wrong_result")),
    ("failure", lambda r: lose_result(r, "failed")),
    ("slow", lambda r: scaled(r, 0.8, "bandwidth")),
    ("slow", lambda r: case(r, "gemm", "bf16")["sustained"].update(value=400)),
]


@pytest.mark.parametrize(("cause", "change"), SIGNS)
def test_each_problem_is_named_alone_and_fails_the_check(gpuscope, cause, change):
    change(report := recorded())
    done = gpuscope.run("report", save(report), "--check", "--json")
    assert done.returncode == 1
    judged = json.loads(done.stdout)
    assert (judged["health"]["verdict"], causes(judged)) == ("degraded", [cause])
    assert f"  {cause}: " in done.stderr


@pytest.mark.parametrize(
    "change",
    [
        lambda r: r["system"]["throttle_reasons"].append("hw_slowdown"),
        lambda r: r["system"]["throttle_reasons"].append(SW_THERMAL),
        lambda r: r["afterwards"].update(xids=[13, 31, 43]),
        ecc_off,
        # Alone in a virtual machine, with one of its three peers, and with all.
        lambda r: r["system"].update(nvlink=nvlinks(0, 18)),
        lambda r: r["system"].update(nvlink=nvlinks(6, 18)),
        lambda r: r["system"].update(nvlink=nvlinks(18, 18, to_switch=True)),
        lambda r: (
            r["system"].update(other_processes=1) or r["afterwards"].update(other_processes=1)
        ),
        lambda r: r["system"].update(busy_before=1),
        lambda r: r["system"].update(power_limit_w=500, default_power_limit_w=500),
        lambda r: r["system"]["pcie_link"].update(cur_gen=4, max_gen=4),
        lambda r: [side["ecc"].update(corrected=5000) for side in (r["system"], r["afterwards"])],
        lambda r: r["afterwards"].update(other_processes=1),
        lambda r: scaled(r, 0.6, "train", "sdp"),
        lambda r: scaled(r, 0.2, "sdp")["warnings"].append(
            "attention ran on a slower kernel than the card has: no"
        ),
        lambda r: scaled(r, 0.2, "conv", "activations")["warnings"].append(OLDER_CODE),
        lambda r: add_burn(r, [640] * 50 + [300] + [640] * 49),
        lambda r: scaled(r, 1.3, "gemm"),
        lambda r: case(scaled(r, 0.5, "activations"), "activations", "layernorm_gelu").update(
            shrunk_from="more"
        ),
        lambda r: scaled(r, 0.8, "gemm")["meta"].update(deterministic=True),
    ],
)
def test_what_is_normal_accuses_no_card(gpuscope, change):
    change(report := recorded())
    assert gpuscope.judge(report, "--check")["health"]["verdict"] == "healthy"


def test_a_build_for_an_older_card_excuses_no_slow_matmul(gpuscope):
    scaled(report := recorded(), 0.6, "gemm")["warnings"].append(OLDER_CODE)
    assert gpuscope.judge(report)["health"]["verdict"] == "degraded"


@pytest.mark.parametrize(
    ("words", "change"),
    [
        ("not among the known", lambda r: r["system"].update(gpu_name="NVIDIA H900")),
        ("MIG slice", lambda r: r["system"].update(gpu_name="NVIDIA H100 80GB HBM3 MIG 3g.40gb")),
        ("60 multiprocessors", lambda r: r["system"].update(processors=60)),
        ("40 GiB of memory", lambda r: r["system"].update(total_vram_bytes=40 * 2**30)),
        (
            "no expected range",
            lambda r: r["system"].update(gpu_name="NVIDIA H200 NVL", total_vram_bytes=140 * 2**30),
        ),
        ("a CPU", lambda r: r["system"].update(gpu_name=None)),
        ("run --preset quick", lambda r: r.update(cases=r["cases"][-5:])),
    ],
)
def test_a_card_without_a_reference_is_unknown_at_a_third_of_its_speed(gpuscope, words, change):
    change(report := scaled(recorded(), 0.3, "gemm", "bandwidth"))
    health = gpuscope.judge(report)["health"]
    assert health["verdict"] == "unknown"
    assert words in health["summary"]


def test_a_fleet_names_a_slow_cards_own_problem_as_its_cause(gpuscope):
    faults = {
        0: ("xid", {"gemm": 0.9}, {"xids": [79]}),
        1: ("nvlink", {"interconnect": 0.5}, {"nvlink": nvlinks(17, 18)}),
        2: ("hw-slowdown", {"gemm": 0.5}, {}),
    }
    for number in range(12):
        cause, speeds, afterwards = faults.get(number, (None, {}, {}))
        report = recorded()
        peer = {"section": "interconnect", "name": "peer_1"}
        report["cases"].append(case(recorded(), "pcie", "d2h") | peer)
        simulated_fleet.vary(report, number, 0.005, speeds)
        report["afterwards"].update(afterwards)
        if cause == "hw-slowdown":
            for one in filter(lambda one: one["power"], report["cases"]):
                one["power"].update(throttle_reasons=["hw_slowdown"], sm_clock_mhz=495, avg_w=200)
        simulated_fleet.save(Path("cards"), gpuscope.judge(report))
    outliers = json.loads(gpuscope.run("report", "cards", "--json").stdout)["fleet"]["outliers"]
    assert {one["member"]: one["cause"] for one in outliers} == {
        number: fault[0] for number, fault in faults.items()
    }


def test_half_a_run_clears_no_card_and_an_unknown_card_can_still_be_degraded(gpuscope):
    report = recorded()
    report["meta"]["status"] = "interrupted"
    assert gpuscope.judge(report)["health"]["verdict"] == "unknown"
    report["system"].update(gpu_name="NVIDIA H900", throttle_reasons=["hw_thermal_slowdown"])
    assert causes(gpuscope.judge(report)) == ["heat"]


@pytest.mark.parametrize(
    ("score", "name"),
    [
        (59.9, "Entry"),
        (60, "Mid"),
        (119.9, "Mid"),
        (120, "High"),
        (249.9, "High"),
        (250, "Ultra/Datacenter"),
    ],
)
def test_the_class_changes_at_its_score(gpuscope, score, name):
    report = recorded()
    case(report, "gemm", "fp16")["value"] = 50
    case(report, "bandwidth", "copy")["value"] = 10 * (score - 30)
    judged = gpuscope.judge(report)
    assert (judged["score"], judged["classification"]) == (pytest.approx(score), name)


def test_there_is_no_score_from_half_of_its_figures(gpuscope):
    report = recorded()
    del report["cases"][0]
    judged = gpuscope.judge(report)
    assert (judged["score"], judged["classification"]) == (None, None)
    assert "copy" in judged["score_reason"]


def test_every_card_has_its_sources_and_ranges_that_its_peaks_allow():
    for card in CARDS["cards"]:
        assert card["sources"], card["model"]
        assert card["TFLOPS"]["fp64"] <= card["TFLOPS"]["fp32"] <= card["TFLOPS"]["fp16"] * 1.01
        for entry in [card, *card.get("expected", [])]:
            assert set(entry.get("sources", [])) <= set(CARDS["sources"])
        for entry in card.get("expected", []):
            assert entry.get("sources") or "measured" in card["sources"]
            assert entry["low"] < entry["high"]
            section, name = entry["figure"].split(".")[:2]
            if section in ("gemm", "bandwidth"):
                assert entry["low"] < card["TFLOPS"].get(name, card["memory_GBps"]), card["model"]


def test_every_card_is_found_by_its_own_facts(gpuscope):
    report = recorded() | {"cases": [], "jitter": {}}
    for card in CARDS["cards"]:
        for name in card["names"]:
            report["system"].update(
                gpu_name=name,
                processors=card["multiprocessors"],
                total_vram_bytes=int(card["memory_GB"] * 0.96 * 2**30),
            )
            assert gpuscope.judge(report)["health"]["card"] == card["model"]
