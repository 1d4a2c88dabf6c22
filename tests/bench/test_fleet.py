"""`gpuscope report DIR…`: many cards' reports, simulated from a real one."""

import json
import shutil
from pathlib import Path

import pytest
import simulated_fleet
from harness import FLEET, ROOT, recorded, write

ALL_SLOW = {"all": 0.92}


def card(number, speeds=None, spread=0.008, change=None, **system):
    report = recorded()
    simulated_fleet.vary(report, number, spread, speeds or {})
    report["system"].update(system)
    if change:
        change(report)
    return simulated_fleet.save(Path("cards"), report)


def cards(count, **options):
    return [card(number, **options) for number in range(count)]


def report_fleet(gpuscope, *paths, status=0):
    done = gpuscope.run("report", *(paths or ["cards"]), "--json", "--check")
    assert done.returncode == status, done.stderr
    report = json.loads(done.stdout)
    FLEET.validate(
        {**report, "fleet": {**report["fleet"], "members": report["fleet"]["members"][:9]}}
    )
    return {**report["fleet"], "text": done.stderr}


def accused(fleet):
    return {int(outlier["uuid"].removeprefix("GPU-"), 16) for outlier in fleet["outliers"]}


def figure(group, name):
    return next(one for one in group["figures"] if one["figure"] == name)


def test_the_slow_cards_are_named_and_no_others(gpuscope):
    cards(64)
    card(3, ALL_SLOW), card(40, {"train": 0.8}), card(41, {"all": 1.3})
    card(42, {"launch": 0.3, "jitter": 0.5, "maxbatch": 0.5})  # These say little of a card.
    fleet = report_fleet(gpuscope, status=1)
    assert (len(fleet["members"]), accused(fleet)) == (64, {3, 40})
    worst = fleet["outliers"][0]
    assert (worst["host"], worst["device"]) == ("node005", "cuda:0")
    assert {one["figure"].split(".")[0] for one in worst["figures"]} == {"train"}
    assert fleet["members"][worst["member"]]["standing"] == worst["figures"][0]["standing"]
    assert worst["figures"][0]["standing"] == pytest.approx(-0.2, abs=0.03)
    assert "\n2 of 64 GPUs are slow.\n" in fleet["text"]
    assert gpuscope.run("report", "cards").returncode == 0


@pytest.mark.parametrize(("count", "named"), [(15, {1}), (16, {1, 2, 3})])
def test_one_of_a_few_cpus_must_be_far_behind_in_most_figures(gpuscope, count, named):
    speeds = {1: {"all": 0.7}, 2: {"all": 0.8}, 3: {"gemm": 0.5}}
    for number in range(count):
        card(number, speeds.get(number), device="cpu", hostname=f"node{number}")
    assert accused(report_fleet(gpuscope, status=1)) == named


def test_a_cpu_that_waited_for_its_core_need_not_be_far_behind(gpuscope):
    def waited(share):
        return lambda report: [one.update(core_wait_share=share) for one in report["sections"]]

    for number, (speed, share) in enumerate([(1, 0.02)] * 3 + [(0.9, 0.2), (0.9, 0.5)]):
        card(number, {"gemm": speed}, change=waited(share), device="cpu", hostname=f"node{number}")
    card(5, change=waited(0.02), device="cpu", hostname="node5")
    card(6, change=waited(0.5), device="cpu", hostname="node6")
    fleet = report_fleet(gpuscope, status=1)
    assert accused(fleet) == {4}
    assert "it waited for a core 50% of the time, where most waited 2" in fleet["text"]


def test_the_figures_of_a_distribution(gpuscope):
    for number, speed in enumerate((0.96, 0.98, 1, 1.02, 1.5)):
        card(number, {"all": speed}, spread=0)
    (group,) = report_fleet(gpuscope)["groups"]
    real = next(one["value"] for one in recorded()["cases"] if one["name"] == "copy")
    copy, latency = figure(group, "bandwidth.copy"), figure(group, "jitter.latency")
    assert [copy[x] / real for x in ("min", "median", "max")] == pytest.approx([0.96, 1, 1.5])
    assert [copy["spread"], latency["spread"]] == pytest.approx([0.029953] * 2, abs=1e-6)
    assert (copy["limit"] / real, latency["limit"]) == (pytest.approx(0.83550, abs=1e-5), None)


@pytest.mark.parametrize(("speed", "outliers"), [(0.96, set()), (0.94, {2})])
def test_three_cards_that_are_just_alike(gpuscope, speed, outliers):
    cards(2, spread=0)
    card(2, {"all": speed}, spread=0)
    assert accused(report_fleet(gpuscope, status=len(outliers))) == outliers


def test_a_fleet_too_uneven_to_judge_says_so(gpuscope):
    for number, speed in enumerate((0.6, 0.9, 1, 1.1, 1.2)):
        card(number, {"all": speed}, spread=0)
    (warning,) = report_fleet(gpuscope, status=2)["warnings"]
    assert "vary so much that one must be about 61% slower" in warning


def test_a_figure_that_is_unsure_accuses_no_one(gpuscope):
    cards(8)
    card(0, change=lambda report: report["cases"][0].update(value=2000, ci_high=3200))
    assert accused(report_fleet(gpuscope)) == set()


def test_a_card_is_not_slow_for_having_run_an_older_gpuscope(gpuscope):
    def revise(report):
        for one in report["cases"]:
            one["revision"] = 1

    cards(8, change=revise)
    card(8, {"all": 0.8})
    fleet = report_fleet(gpuscope, status=2)
    assert accused(fleet) == set()
    assert "another version" in fleet["warnings"][-1]


def test_models_slices_and_sizes_are_kept_apart(gpuscope):
    cards(8)
    for number in (8, 9, 10):
        card(number, {"all": 0.3}, device_name="Other")
    card(11, {"all": 0.2}, device_name="Other")
    card(12, {"all": 0.1}, processors=16)
    card(
        0, change=lambda report: report["cases"][0].update(value=100, ci_high=101, workload="1 MiB")
    )
    fleet = report_fleet(gpuscope, status=1)
    assert [(group["count"], group["model"]) for group in fleet["groups"]] == [
        (8, "NVIDIA H100 80GB HBM3, with 132 multiprocessors"),
        (4, "Other"),
        (1, "NVIDIA H100 80GB HBM3, with 16 multiprocessors"),
    ]
    assert accused(fleet) == {11}
    assert "bandwidth.copy" not in fleet["members"][0]["figures"]
    assert ["other sizes" in one for one in fleet["warnings"]] == [True, False]
    assert "1 of 12 GPUs is slow" in fleet["text"]


def test_two_cards_are_not_judged(gpuscope):
    card(0), card(1, {"all": 0.5})
    assert "2 GPUs: too few alike to compare" in report_fleet(gpuscope)["text"]


def test_each_likely_cause(gpuscope):
    def hot(report):
        report["health"]["problems"] = [{"cause": "heat", "evidence": "hot", "remedy": "cool it"}]

    cards(48)
    card(0, ALL_SLOW, change=hot)
    card(1, ALL_SLOW, power_limit_w=500)
    card(2, ALL_SLOW, driver_version="1.0")
    card(3, {"pcie": 0.5}, change=lambda report: report["system"]["pcie_link"].update(cur_width=8))
    card(4, {"pcie": 0.5}, change=hot)
    card(5, {"bandwidth": 0.9})
    card(6, {"gemm": 0.9})
    for number in range(8, 16):
        card(number, ALL_SLOW)
    outliers = sorted(report_fleet(gpuscope, status=1)["outliers"], key=lambda one: one["member"])
    assert [one["cause"] for one in outliers] == [
        *("heat", "power-limit", "driver", "narrow-link", "host-link", "memory", "slow"),
        *["host"] * 8,
    ]
    assert outliers[1]["evidence"] == "its power limit is 500 W, where most have 700 W"


def test_a_card_is_judged_by_its_best_link_to_another(gpuscope):
    def linked(*rates):
        def change(report):
            for to, rate in enumerate(rates):
                link = {"section": "interconnect", "name": f"peer_{to}", "value": rate}
                report["cases"].append({**report["cases"][0], **link, "ci_high": rate})

        return change

    cards(8, change=linked(370, 370))
    card(0, change=linked(50, 370))
    card(1, change=linked(50, 50))
    fleet = report_fleet(gpuscope, status=1)
    assert accused(fleet) == {1}
    assert fleet["outliers"][0]["cause"] == "peer-link"


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda file: file.write_text(file.read_text()[:5000]), "1 report is missing"),
        (lambda file: file.write_text(""), "1 report is missing"),
        (
            lambda file: file.write_text(file.read_text().replace('"complete"', '"running"', 1)),
            "node000 cuda:3: its run did not finish",
        ),
    ],
)
def test_a_card_without_a_whole_report_fails_the_check(gpuscope, harm, words):
    harm(cards(4)[3])
    fleet = report_fleet(gpuscope, status=1)
    assert words in fleet["text"]
    assert fleet["outliers"] == []


def test_a_report_that_was_saved_another_way_counts_the_same(gpuscope):
    files = [
        *cards(5),
        card(5, {"pcie": 0.5}, power_limit_w=700),
        card(6, ALL_SLOW, driver_version="1"),
    ]
    plain = report_fleet(gpuscope, status=1)
    for file in files:
        file.write_bytes(file.read_bytes().replace(b"{", b'{"x": NaN,', 1).replace(b"\n", b"\r\n"))
    other = report_fleet(gpuscope, status=1)
    # The slower reader also appraises each card's health anew.
    for member in (*plain["members"], *other["members"]):
        del member["problems"]
    assert (other["members"], other["groups"]) == (plain["members"], plain["groups"])
    assert accused(other) == accused(plain) == {5, 6}


def test_each_card_counts_once_by_its_latest_run(gpuscope):
    files = cards(4)
    old = card(
        0, ALL_SLOW, change=lambda x: x["meta"].update(timestamp="2020-01-01T00:00:00+00:00")
    )
    shutil.copy(old, "z.json")
    card(0)
    write("cards/profile/report.json", '{"schema": "gpuscope-diagnosis/1"}')
    fleet = report_fleet(gpuscope, "cards", files[1], files[2].parent, "z.json", "--out", "out")
    assert (len(fleet["members"]), fleet["missing"]) == (4, [])
    assert fleet["warnings"] == ["left out 1 report of cards that have a later one"]


def test_gathering_loses_no_report(gpuscope):
    first, *others = cards(3)
    before = first.read_text()
    report_fleet(gpuscope, first, *others, "--out", first.parent)
    assert [file.read_text() for file in first.parent.glob("report_*.json")] == [before]


def test_a_saved_fleet_opens_again_and_its_folder_is_gathered_anew(gpuscope):
    cards(7), card(7, ALL_SLOW)
    first = report_fleet(gpuscope, status=1)
    shutil.copy("cards/report.json", "kept.json")
    card(7)
    assert accused(report_fleet(gpuscope)) == set()
    shutil.rmtree("cards")
    again = report_fleet(gpuscope, "kept.json", status=1)
    assert {**again, "text": ""} == {**first, "text": ""}
    assert "node000 cuda:7" in Path("kept.md").read_text()


def test_version_1_opens(gpuscope):
    fleet = report_fleet(gpuscope, ROOT / "tests/data/fleet.v1.json", "--out", "out", status=1)
    assert (len(fleet["members"]), accused(fleet)) == (4, {3})


def test_bad_input(gpuscope):
    (file,) = cards(1)
    report_fleet(gpuscope)
    saved = Path("cards/report.json").read_text()
    Path("empty").mkdir()
    for words, arguments in {
        '"absent" does not exist': ["report", file, "absent"],
        "empty/report.json": ["report", "empty", "empty"],
        "leave it out": ["report", "cards", "--csv-summary"],
        "name one card's": ["compare", "cards", file],
        "cut short": ["report", write("cut.json", saved[:500])],
        "go together": ["report", write("odd.json", saved.replace('"group": 0', '"group": 5'))],
        "a newer gpuscope": ["report", write("new.json", saved.replace("fleet/1", "fleet/2"))],
    }.items():
        done = gpuscope.run(*arguments)
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_the_page(gpuscope, browser):
    cards(39), card(39, {"bandwidth": 0.9}, hostname="<b>x")
    report_fleet(gpuscope, status=1)
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.goto(Path("cards/report.html").resolve().as_uri())
    assert page.inner_text("h1") == "1 of 40 GPUs is slow"
    assert (page.locator(".hosts i").count(), page.locator(".hosts p").count()) == (40, 6)
    assert page.get_attribute(".hosts .slow", "title").startswith("<b>x cuda:7: \N{MINUS SIGN}")
    slowest = page.locator(".matrix p").nth(1)
    assert slowest.locator("b").inner_text() == "<b>x cuda:7"
    assert slowest.locator(".slow").count() == page.locator(".matrix .slow").count() == 4
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.close()
