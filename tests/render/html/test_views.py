"""The views of a diagnosis's page, in a real browser."""

import json
from itertools import accumulate
from pathlib import Path

import pytest
from harness import CAPTURES, write
from page_data import data_on
from pages import HOSTILE, assert_fits_and_reads
from simulated import Simulation
from simulated_torch import MATMUL, Torch, looping

SCRIPT = """\
import time

def step(model, x):
    y = model(x)
    z = y.relu()
    time.sleep(0.004)
    return z
"""
RECORDING = CAPTURES / "train_draft_model.v1.gpuscope.gz"
VIEWS = ["source", "timeline", "flame", "roofline", "tables"]


def training(run):
    """4 ms of matmul, 2 ms of relu, and 4 ms in which the GPU waits."""
    with run.at("train.py(4): step", "nn.Module: Net_0", "nn.Module: Linear_0"):
        run.op("mm", "bf16[8192,8192] bf16[8192,8192]", 4000)
    with run.at("train.py(5): step"):
        run.op("relu", "fp32[16384,32768]", 2000)
    run.wait()
    with run.at("train.py(6): step"), run.calling("pause"):
        run.pause(4000)


def analyzed(gpuscope, *arguments):
    done = gpuscope.run("analyze", "--out", "out", *arguments)
    assert done.returncode == 0, done.stderr
    return "out/report.html"


@pytest.fixture
def explore(gpuscope, visit):
    def open_views(*captures, address="", **options):
        write("code/train.py", SCRIPT)
        captures = captures or [looping(training, steps=8).save()]
        page = visit(analyzed(gpuscope, *captures, "--source", "code"), address, **options)
        page.wait_for_selector("#views", state="attached")
        return page

    return open_views


def texts(page, selector):
    return [" ".join(x.split()) for x in page.locator(selector).all_inner_texts()]


def events_of(device, kind):
    """Each one's start, length and launch."""
    numbers = next(x["events"] for x in device["tracks"] if x["kind"] == kind)
    return list(zip(accumulate(numbers[::6]), numbers[1::6], numbers[5::6], strict=True))


def span_of(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return [int(x) for x in page.locator("[data-span]").get_attribute("data-span").split()]


def test_the_answer_has_its_line_and_its_figures(explore):
    page = explore()
    assert texts(page, "header mark") == ["6 time.sleep(0.004)"]
    assert [x.split()[-1] for x in texts(page, ".tiles .score")] == [
        *("Busy", "Step", "MFU", "Headroom")
    ]
    assert [x.get_attribute("id") for x in page.locator(".view").all()] == VIEWS


def test_each_line_has_its_gpu_and_its_idle_time(explore):
    page = explore()

    def share(line, kind):
        return float(page.inner_text(f'[data-line="train.py:{line}"] .{kind}').rstrip("%"))

    shares = [share(4, "gpu"), share(5, "gpu"), share(6, "idle")]
    assert shares == pytest.approx([40, 20, 40], abs=3)
    assert page.inner_text('[data-line="train.py:6"] .gpu') == ""


def test_only_a_capture_without_lines_is_said_to_have_none(explore):
    def in_frames(run):
        with run.within("train.py(3): step", "python_function"):
            run.op("mm", "bf16[8192,8192] bf16[8192,8192]", 4000)

    remark = "only the first line of each function"
    assert remark not in explore().inner_text("#source")
    assert remark in explore(looping(in_frames).save()).inner_text("#source")


def test_a_line_is_selected_in_every_view_and_the_address_keeps_it(explore):
    page = explore()
    page.click('#source [data-line="train.py:5"]')
    assert page.url.endswith("#line=train.py%3A5")
    for _ in range(2):
        page.wait_for_selector("#roofline .selected")
        assert [
            x.split(":")[0] for x in page.locator("#roofline .selected").all_text_contents()
        ] == ["relu 16384×32768 fp32"]
        assert texts(page, "#source .selected code") == ["z = y.relu()"]
        assert texts(page, ".flame button:not(.dimmed)")[:4] == [
            *("All", "train.py:5 (step)", "relu", "run_relu")
        ]
        page.click("#tables >> text=Operators")
        assert texts(page, "#tables .selected .name") == ["▸ relu 16384×32768 fp32"]
        page.reload()
    page.wait_for_selector("#selection b")
    page.keyboard.press("Escape")
    assert page.locator(".selected, .dimmed").count() == 0


def test_a_finding_or_an_operator_selects_its_line(explore):
    page = explore(address="#operator=mm")
    assert texts(page, "#source .selected .number") == ["4"]
    page.locator(".finding", has_text="host-stall").get_by_text("Show in the views").click()
    assert texts(page, "#source .selected .number") == ["6"]
    assert "#finding=" in page.url


def test_the_bar_tells_own_time_from_that_of_children_and_from_idle_time(explore):
    def step(run):
        with run.at("train.py(4): step", "nn.Module: Net_0"):
            run.op("relu", "fp32[16384,32768]", 2000)
            with run.at("train.py(9): inner", "nn.Module: Linear_0"):
                run.op("mm", "bf16[8192,8192] bf16[8192,8192]", 4000)
            run.wait()
            with run.calling("pause"):
                run.pause(4000)

    page = explore(looping(step, steps=8).save())
    for grouping, name in (("Modules", "Net"), ("Lines", "train.py:4 (step)")):
        page.click(f"#tables button >> text={grouping}")
        row = page.locator("#tables tr", has=page.get_by_text(name, exact=True))
        row.get_by_text(name, exact=True).click()
        own = row.locator("td").nth(1).inner_text()
        gpu, idle = texts(page, "#selection small")
        assert gpu.endswith(f"(own {own})")
        assert float(gpu.split()[1]) == pytest.approx(3 * float(own.split()[0]), rel=0.01)
        assert idle.startswith("Idle ")
    assert_fits_and_reads(page)


def test_the_roofline_has_the_rates(explore):
    page = explore()
    # 2 × 8192³ FLOPs in 4 ms, of the 777 TFLOPS that this card attains.
    title = page.wait_for_selector("#roofline circle").text_content()
    assert "275 TFLOPS" in title
    assert "35% of its limit" in title


def test_a_table_opens_sorts_and_searches(explore):
    page = explore()
    page.get_by_label("Parts of Net.Linear").click()
    page.get_by_label("Parts of mm").click()
    names = texts(page, "#tables .name button:not(.opener)")
    assert names[:3] == ["Net.Linear", "mm", "nvjet_tst_256x128_64x4_1x2_h_bz_coopA_TNT"]
    page.click("#tables >> text=Operators")
    page.click("#tables th >> text=GPU time")
    assert texts(page, "#tables .name button:not(.opener)") == ["relu", "mm"]
    page.fill("#tables input", "NVJET")
    assert texts(page, "#tables .name button:not(.opener)") == ["mm"]


def test_a_table_shows_a_selected_row_past_its_first_ones(explore):
    def step(run):
        for number in range(20):
            with run.at(f"train.py({number + 1}): step"):
                run.op(f"op{number}", "fp32[64,64]", 400 - 10 * number)
        run.wait()
        run.pause(4000)

    page = explore(looping(step, steps=8).save(), address="#operator=op17")
    assert texts(page, "#tables .selected .name") == ["▸ op17 64×64 fp32"]
    assert texts(page, "#tables .more") == ["7 more"]
    page.click("#tables >> text=Kernels")
    assert texts(page, "#tables .selected .name") == ["▸ run_op17"]
    page.fill("#tables input", "op3")
    assert "The search hides" in page.inner_text("#tables")
    page.locator(".finding", has_text="host-stall").get_by_text("Show in the views").click()
    assert "The selection has no row here" in page.inner_text("#tables")


def test_the_keyboard_reaches_a_kernel_and_its_launch(explore):
    page = explore()
    start, end = span_of(page)
    assert end - start == pytest.approx(10e6, rel=0.08)
    page.focus("[data-span]")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#timeline .caption").startswith(
        "nvjet_tst_256x128_64x4_1x2_h_bz_coopA_TNT: 4.00 ms"
    )
    page.keyboard.press("l")
    assert page.inner_text("#timeline .caption").startswith("cudaLaunchKernel: 5.00 µs · mm")
    page.keyboard.press("Enter")
    assert texts(page, "#source .selected .number") == ["4"]
    page.keyboard.press("w")
    zoomed = span_of(page)
    assert zoomed[1] - zoomed[0] == pytest.approx(0.7 * (end - start), abs=2)
    page.keyboard.press("d")
    assert span_of(page)[0] > zoomed[0]

    page.focus(".flame button[tabindex='0']")
    for key in ("ArrowDown", "ArrowRight", "ArrowRight", "+"):
        page.keyboard.press(key)
    assert texts(page, ".flame button")[:3] == ["All", "train.py:5 (step)", "relu"]


def test_the_keyboard_starts_within_the_window_and_says_what_it_cannot_reach(explore):
    page = explore(CAPTURES / "four_blocks.slow.json.gz")
    page.focus("[data-span]")

    def caption_after(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.inner_text("#timeline .caption")

    assert caption_after("l").startswith("L needs a kernel")
    assert caption_after("ArrowRight", "ArrowRight", "L").startswith("cuda")
    left = ["ArrowLeft"] * 10
    assert caption_after("l", *left, "l") == "The launch of this kernel is not on this page."


def test_capital_letters_zoom_and_pan(explore):
    page = explore()
    page.focus("[data-span]")
    start, end = span_of(page)
    page.keyboard.press("W")
    zoomed = span_of(page)
    assert zoomed[1] - zoomed[0] == pytest.approx(0.7 * (end - start), abs=2)
    page.keyboard.press("D")
    assert span_of(page)[0] > zoomed[0]


def test_dragging_pans(explore):
    page = explore()
    before = span_of(page)
    page.locator("[data-span]").scroll_into_view_if_needed()
    box = page.locator("[data-span]").bounding_box()
    page.mouse.move(box["x"] + 500, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 30, steps=2)
    page.mouse.up()
    after = span_of(page)
    per_px = (before[1] - before[0]) / (box["width"] - 104)
    assert [x - y for x, y in zip(after, before, strict=True)] == pytest.approx(
        [100 * per_px] * 2, rel=0.02
    )


@pytest.mark.parametrize("capture", ["sync_bad.v1.gpuscope.gz", "burn.csv"])
def test_a_fix_is_copied_whole(explore, capture):
    page = explore(CAPTURES / capture, permissions=["clipboard-read", "clipboard-write"])
    assert set(texts(page, ".copy")) == {"Copy"}
    page.click("header .copy")
    page.wait_for_selector(".copied")
    report = json.loads(Path("out/report.json").read_text())
    fix = report["findings"][0]["fix"] if report["findings"] else report["limitation"]["remedy"]
    assert page.evaluate("navigator.clipboard.readText()") == f"{fix}."


def test_the_findings_need_no_script(gpuscope, visit):
    write("code/train.py", SCRIPT)
    file = analyzed(gpuscope, looping(training).save(), "--source", "code")
    page = visit(file, java_script_enabled=False)
    assert "The GPU waits for host code" in page.inner_text("#findings")
    assert "time.sleep(0.004)" in page.inner_text("main")
    assert page.locator("#operators").is_visible()


def test_lines_that_may_have_changed_say_so_where_they_are_shown(gpuscope, visit):
    write("code/train.py", SCRIPT)
    file = analyzed(gpuscope, looping(training).save(), "--source", "code")
    caveat = "right only if it has not changed since the run"
    assert caveat in visit(file).inner_text("#source .card > :first-child")
    assert gpuscope.run("report", "out").returncode == 0
    assert caveat in visit(file, java_script_enabled=False).inner_text("header .code + p")


def test_names_and_source_stay_text(explore):
    name = "a" + HOSTILE.replace("</script>", "<\\script><!--")

    def step(run):
        with run.at("hostile.py(2): f", f"nn.Module: {name}"):
            run.op(f"{name}::{name}", "fp32[8,4]", 1000, kernel="</script><img src=x>")

    write("code/hostile.py", "def f():\n    g()  # </script><img src=x>\n")
    page = explore(looping(step).save())
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    assert "# </script><img src=x>" in page.inner_text("#source")
    assert "<script>x" in page.inner_text("#tables")
    assert "<script>x" in page.inner_text("#flame")


def test_a_real_recording_has_all_views_and_fits(explore):
    page = explore(RECORDING)
    page.wait_for_selector("#memory-view svg")
    memory = json.loads(Path("out/report.json").read_text())["memory"]
    layers = data_on("out/report.html")["views"]["memory"]["layers"]
    totals = [sum(x) for x in zip(*(layer["bytes"] for layer in layers), strict=True)]
    assert max(totals) == memory["peak_bytes"]
    assert_fits_and_reads(page)


def test_the_memory_axis_tells_its_ticks_apart_late_in_a_run(explore):
    run = Simulation()
    run.call("cudaGetDeviceCount", 5)
    run.pause(40e6)
    for number in range(1, 9):
        block = {"Addr": 512 * number, "Bytes": 512, "Total Allocated": 512 * number}
        place = {"pid": 100, "tid": 100, "ts": run.now_us}
        arguments = {"Device Type": 1, "Device Id": 0, "Total Reserved": 8192, **block}
        run.events.append({"ph": "i", "name": "[memory]", **place, "args": arguments})
        run.step()
        run.wait()
    page = explore(run.save())
    page.wait_for_selector("#memory-view svg")
    labels = [x for x in page.locator("#memory-view text").all_text_contents() if x.endswith("s")]
    assert labels[:3] == ["40.0000 s", "+5.00 ms", "+10.0 ms"]


def test_a_log_says_how_to_get_the_views(explore):
    page = explore(CAPTURES / "burn.csv")
    assert page.locator(".view").count() == 0
    missing = [x.split(":")[0] for x in texts(page, "#missing li")]
    assert missing == ["Source", "Timeline", "Flame graph", "Roofline", "Memory"]
    assert "record_shapes=True" in page.inner_text("#missing")


def test_ranks_lie_on_one_clock(gpuscope):
    for rank in range(2):
        run = Simulation(rank, start_us=1000 + 300 * rank)
        for number in range(8):
            with run.within(f"ProfilerStep#{number}"):
                run.launch("work", 1000)
                run.wait()
        run.save(f"ranks/{rank}.json")
    devices = data_on(analyzed(gpuscope, "ranks"))["views"]["timeline"]["devices"]
    assert [x["name"] for x in devices] == ["Rank 0, GPU 0", "Rank 1, GPU 0"]
    first, second = (
        {launch: start for start, _, launch in events_of(x, "stream")} for x in devices
    )
    assert {second[x] - first[x] for x in first.keys() & second.keys()} == {300_000}


def test_a_host_that_runs_ahead_still_has_its_launches(gpuscope):
    run = Simulation()
    for _ in range(12):
        run.step()
    timeline = data_on(analyzed(gpuscope, run.save()))["views"]["timeline"]
    (device,), step = timeline["devices"], timeline["windows"][0]
    kernels = [x for x in events_of(device, "stream") if step["start"] <= x[0] < step["end"]]
    assert [length for _, length, _ in kernels] == [1_000_000] * 4
    assert {x[2] for x in kernels} <= {x[2] for x in events_of(device, "calls")}


def test_a_huge_step_is_cut_and_says_so(gpuscope):
    run = Torch()
    for number in range(3):
        with run.within(f"ProfilerStep#{number}"):
            for kernel in range(30_000):
                run.launch(f"kernel_{kernel % 7000}_{'x' * 300}", 3)
            run.wait()
    file = Path(analyzed(gpuscope, run.save()))
    assert file.stat().st_size < 2_000_000
    views = data_on(file)["views"]
    assert "too many events" in views["timeline"]["notes"][0]
    assert "are summed" in views["notes"][0]
    work_ns = sum(x["ns"] for x in views["samples"] if x["kernel"])
    assert work_ns / views["steady_ns"] == pytest.approx(0.3, abs=0.01)


def test_report_keeps_the_views_and_can_leave_the_source_out(gpuscope):
    write("code/train.py", SCRIPT)
    file = analyzed(gpuscope, looping(training).save(), "--source", "code")
    first = data_on(file)
    assert gpuscope.run("report", "out").returncode == 0
    assert data_on(file) == first
    assert gpuscope.run("report", "out", "--no-source", "--out", "shared").returncode == 0
    assert data_on("shared/report.html")["views"] == first["views"]
    assert "y.relu()" in Path(file).read_text()
    assert "y.relu()" not in Path("shared/report.html").read_text()


def test_a_comparison_pairs_lines_that_have_moved(gpuscope):
    def fixed(run):
        with run.at("train.py(5): step"):
            run.op("mm", "bf16[8192,8192] bf16[8192,8192]", 1500)
        with run.at("train.py(6): step"):
            run.op("relu", "fp32[16384,32768]", 2000)

    before, after = (
        looping(training, steps=8).save("a.json"),
        looping(fixed, steps=8).save("b.json"),
    )
    assert gpuscope.run("compare", before, after, "--out", "out").returncode == 0
    changes = Path("out/report.md").read_text().split("What changed in a step")[1].split("\n## ")[0]
    rows = [
        [x.strip() for x in line.split("|")[1:-1]] for line in changes.splitlines() if "→" in line
    ]
    assert [row[:2] for row in rows] == [
        ["train.py:6 (step) before only", "0"],
        ["train.py:4 (step) → train.py:5 (step)", "4.00 ms → 1.50 ms"],
        ["aten::mm", "bf16"],
    ]


def test_changes_are_per_item_where_the_speedup_is(gpuscope):
    def step(run, length_us):
        with run.at("train.py(4): step"):
            run.op("mm", "bf16[8192,8192] bf16[8192,8192]", length_us)

    before, after = (looping(step, x, steps=8).save(f"{x}.json") for x in (4000, 8000))
    assert gpuscope.run("compare", before, after, "--items", "2,16", "--out", "out").returncode == 0
    assert gpuscope.run("report", "out/report.json", "--out", "again").returncode == 0
    for file in ("out/report.md", "out/report.html", "again/report.md"):
        changes = Path(file).read_text().split("What changed per item")[1].split("What to try")[0]
        assert changes.count("2.00 ms → 500 µs") == 2
        assert changes.count("\N{MINUS SIGN}1.5") == 2


def test_an_exported_recording_has_frames_operators_and_links(gpuscope):
    analyzed(
        gpuscope,
        RECORDING,
        "--export-trace",
        "x.json",
    )
    events = json.loads(Path("x.json").read_text())["traceEvents"]
    own = [x for x in events if x["pid"] == 4 and x["ph"] == "X"]
    operators = [x for x in own if "line" in x["args"]]
    assert any("train_draft_model.py(" in x["name"] for x in own)
    assert any(
        x["name"] == "aten::mm" and "train_draft_model.py:" in x["args"]["line"] for x in operators
    )
    launches = {(x["tid"], x["ts"]) for x in events if x.get("cat") == "cuda_runtime"}
    ends = [(x["tid"], x["ts"]) for x in events if x["name"] == "launch" and x["ph"] == "f"]
    assert len(ends) == len(operators)
    assert launches >= set(ends)


def test_a_finding_on_memory_selects_the_largest_holder(explore):
    page = explore(RECORDING, address="#finding=1")
    largest = json.loads(Path("out/report.json").read_text())["memory"]["at_peak"][0]["where"]
    assert texts(page, ".holder.selected")[0].startswith(f"train_draft_model.py:{largest['line']} ")
    assert page.locator(".flame .dimmed").count() == 0


def test_operators_are_not_set_against_kernels(gpuscope):
    def bare(run):
        run.launch(MATMUL, 1500)

    def named(run):
        run.op("mm", "bf16[8192,8192] bf16[8192,8192]", 4000)

    before, after = looping(named, steps=8).save("a.json"), looping(bare, steps=8).save("b.json")
    assert gpuscope.run("compare", before, after, "--out", "out").returncode == 0
    assert "one has its kernels alone" in Path("out/report.md").read_text()


def test_a_line_that_calls_another_operator_now_is_still_paired(gpuscope):
    def step(run, line, name, length_us):
        with run.at(f"train.py({line}): step"):
            run.op(name, "fp32[64,64]", length_us)

    before = looping(step, 4, "softmax", 4000, steps=8).save("a.json")
    after = looping(step, 5, "flash_attention", 1000, steps=8).save("b.json")
    assert gpuscope.run("compare", before, after, "--out", "out").returncode == 0
    assert "train.py:4 (step) → train.py:5 (step)" in Path("out/report.md").read_text()
