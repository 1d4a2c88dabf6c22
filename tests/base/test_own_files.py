"""gpuscope replaces no file that it did not write, and a folder holds one run."""

import json
import re
from pathlib import Path

import pytest
from harness import BRIEF, ROOT, recorded, refusal, save, until, write
from profiled import await_file, diagnosed, profile, script, start_profile
from simulated import stalling

MINE = '{"three weeks": "of my work"}\n'
PAGES = ("report.md", "report.html")
COMMANDS = {
    "bench": (("bench", "--device", "cpu", *BRIEF), ("report.json", *PAGES)),
    "analyze": (("analyze", "slow.json"), ("report.json", *PAGES)),
    "report": (("report", "bench.json"), PAGES),
    "fleet": (("report", "bench.json", "other.json"), ("report.json", *PAGES)),
    "compare": (("compare", "slow.json", "slow.json"), ("report.json", "report-after.svg", *PAGES)),
    "benchmarks": (("compare", "bench.json", "other.json"), ("compare.json",)),
    "profile": (
        ("profile",),
        ("report.json", *PAGES, "utilization.csv", "recording.gpuscope", "source.json"),
    ),
    "counters": (("profile", "--kernels"), ("kernels.csv", "kernels.log", "kernels.ncu-rep")),
}


def run(gpuscope, name):
    stalling().save("slow.json"), save(recorded(), "bench.json"), save(recorded(), "other.json")
    words = COMMANDS[name][0]
    program = ("--", "touch", "started") if words[0] == "profile" else ()
    return gpuscope.run(*words, "--out", "out", *program)


@pytest.mark.parametrize(
    ("name", "file"), [(name, file) for name, (_, files) in COMMANDS.items() for file in files]
)
def test_a_users_file_is_refused_before_any_work(gpuscope, name, file):
    path = write(f"out/{file}", MINE)
    line = refusal(run(gpuscope, name))
    assert (f'"{path}"' in line, "--out" in line) == (True, True)
    assert (list(Path("out").iterdir()), path.read_text()) == ([path], MINE)
    assert not Path("started").exists()


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "counters"])
def test_its_own_files_are_replaced_and_an_edited_page_is_kept(gpuscope, name):
    for _ in range(2):
        assert run(gpuscope, name).returncode == 0
    assert Path("out/earlier").exists() == (name == "profile")
    if "report.md" in COMMANDS[name][1]:
        edited = Path("out/report.md").read_text().replace("#", "# My", 1)
        write("out/report.md", edited)
        assert 'in "out/earlier/' in run(gpuscope, name).stderr
        assert edited in [x.read_text() for x in Path("out/earlier").glob("*/report.md")]
        assert "# My" not in Path("out/report.md").read_text()


@pytest.mark.parametrize("flags", [(), ("--duration", "500ms")])
@pytest.mark.parametrize("file", ["report.json", *PAGES])
def test_a_report_that_the_program_wrote_does_not_cost_the_diagnosis(gpuscope, file, flags):
    # A program that outlives the window writes over that report, before it is updated.
    source = f"""
        launch(b"work", 100); wait()
        while {bool(flags)} and not all(os.path.exists("out/" + page) for page in {PAGES}):
            time.sleep(0.01)
        open("out/{file}", "w").write({MINE!r})
    """
    done = profile(gpuscope, script(source), *flags, "--json")
    assert (done.returncode, Path("out", file).read_text()) == (0, MINE)
    assert json.loads(done.stdout)["schema"] == "gpuscope-diagnosis/1"
    (spare,) = Path("out").glob("analysis_*")
    assert (f'"{spare}"' in done.stderr, (spare / "report.html").exists()) == (True, True)
    saved = (spare if file == "report.json" else Path("out")) / "report.json"
    assert json.loads(saved.read_text())["program"]["status"] == 0


def test_pages_from_before_the_checksums_do_not_stop_a_run(gpuscope):
    run(gpuscope, "compare")
    for page in Path("out").glob("report*.[hms]*"):
        page.write_text("".join(page.read_text().splitlines(keepends=True)[:-1]))
    assert run(gpuscope, "compare").returncode == 0
    assert len(list(Path("out/earlier").glob("*/*"))) == 4


def test_a_link_to_a_users_file_and_a_report_of_another_kind_are_not_written_over(gpuscope):
    Path("out").mkdir()
    Path("out/report.md").symlink_to(write("thesis.md", MINE).resolve())
    assert "report.md" in refusal(run(gpuscope, "analyze"))
    text = save(recorded(), "out/compare.json").read_text()
    assert "compare.json" in refusal(run(gpuscope, "benchmarks"))
    assert (Path("thesis.md").read_text(), Path("out/compare.json").read_text()) == (MINE, text)


def test_pages_beside_a_report_spare_notes_of_its_name(gpuscope):
    notes = write("notes.md", MINE)
    assert "notes.md" in refusal(gpuscope.run("report", save(recorded(), "notes.json")))
    assert (notes.read_text(), Path("notes.html").exists()) == (MINE, False)


def test_an_export_replaces_only_an_export_that_is_no_input(gpuscope):
    capture, other = stalling().save("a.json"), stalling().save("b.json")
    text = other.read_text()
    assert "another name" in refusal(gpuscope.run("analyze", capture, "--export-trace", other))
    assert other.read_text() == text
    write("export.json", "")  # As mktemp leaves it.
    for _ in range(2):
        gpuscope.analyze(capture, "--export-trace", "export.json")
    assert "written over" in refusal(
        gpuscope.run("analyze", "export.json", "--export-trace", "export.json")
    )


def test_a_users_own_summary_gets_no_row(gpuscope):
    table = write("summary.csv", text := "timestamp,hostname,status,score\n1,a,done,0.9\n")
    assert "other columns" in refusal(gpuscope.run("bench", *BRIEF, "--csv-summary", "--out", "."))
    assert table.read_text() == text


def test_all_output_goes_through_one_place():
    writes = re.compile(
        r"os::(replace_file|create_file|open_log)\(|(fs|filesystem)::(rename|remove|copy)|ofstream"
    )
    files = {
        str(file.relative_to(ROOT / "src"))
        for file in (ROOT / "src").rglob("*.[ch]pp")
        if file.parent.name not in ("os", "output") and writes.search(file.read_text())
    }
    # Files in scratch folders, and a rank's folder once it is empty.
    assert files == {
        "analysis/importers/archive/unpacked.cpp",
        "analysis/importers/input.cpp",
        "profiler/launcher/folder.cpp",
        "tune/patcher.cpp",
        "tune/sandbox/upper_folders.cpp",
        "tune/trial_report.cpp",
    }


def working(name, then=""):
    return script(f"launch(b'{name}', 100); wait(); {then}", f"{name}.py")


def kernels(diagnosis):
    return [kernel["name"] for kernel in diagnosis["kernels"]]


def as_rank(rank, ranks=2):
    return {"PMI_RANK": str(rank), "PMI_SIZE": str(ranks)}


@pytest.mark.parametrize(
    ("first", "second"),
    [({}, {}), ({}, as_rank(1)), (as_rank(1), {}), (as_rank(1),) * 2, (as_rank(1), as_rank(0, 3))],
)
def test_a_folder_that_is_being_recorded_into_is_refused(gpuscope, first, second):
    with start_profile(gpuscope, working("first", "print(flush=True); input()"), env=first) as one:
        one.stdout.readline()
        assert "is recording into" in refusal(profile(gpuscope, working("second"), env=second))
        one.communicate("\n", timeout=60)
    assert (one.returncode, kernels(gpuscope.analyze("out"))) == (0, ["first"])


def test_an_earlier_rank_does_not_stand_in_for_one_that_never_started(gpuscope):
    for rank in range(3):
        profile(gpuscope, working("old"), env=as_rank(rank, 3))
    write("out/rank2/checkpoint.pt", MINE)
    for rank in (1, 0):
        profile(gpuscope, working("new"), env=as_rank(rank, 3))
    diagnosis = gpuscope.analyze("out")
    assert (kernels(diagnosis), diagnosis["job"]["missing_ranks"]) == (["new"], [2])
    assert Path("out/rank2/checkpoint.pt").read_text() == MINE
    (earlier,) = Path("out/earlier").iterdir()
    assert len(gpuscope.analyze(earlier)["devices"]) == 3
    assert len(diagnosed(gpuscope, working("alone"))["devices"]) == 1
    assert kernels(gpuscope.analyze("out")) == ["alone"]


def test_other_timelines_in_its_folder_do_not_join_a_recording(gpuscope):
    stalling().save("out/old.json"), stalling(rank=1).save("out/rank1/old.json")
    diagnosed(gpuscope, working("new"))
    diagnosis = gpuscope.analyze("out")
    assert (len(diagnosis["devices"]), kernels(diagnosis)) == (1, ["new"])
    assert "old.json" in diagnosis["warnings"][0]


def test_nor_does_an_export_join_its_capture(gpuscope):
    stalling().save("run/trace.json")
    for _ in range(2):
        assert len(gpuscope.analyze("run", "--export-trace", "run/export.json")["devices"]) == 1


def test_an_export_stands_in_for_a_capture_that_is_gone(gpuscope):
    Path("run").mkdir()
    gpuscope.analyze(stalling().save("trace.json"), "--export-trace", "run/export.json")
    assert gpuscope.analyze("run")["sources"][0]["file"] == "run/export.json"


def test_a_timeline_that_cannot_be_read_is_missing_from_its_run(gpuscope):
    stalling().save("run/a.json")
    Path("run/job.err").touch()
    assert gpuscope.analyze("run")["missing"] == []
    Path("run/b.json").touch()
    assert gpuscope.analyze("run")["missing"] == ['"run/b.json" could not be read']


def test_a_process_that_outlives_its_run_does_not_record_into_the_next(gpuscope):
    source = """
    while not os.path.exists("stop"):
        launch(b"survivor", 100); wait(); time.sleep(0.01)
        open("started", "w").close()
    os.remove("started")
    """
    survivor = " ".join(script(source, "survivor.py"))
    try:
        profile(gpuscope, ["sh", "-c", f"{survivor} >/dev/null 2>&1 &"])
        await_file("started")
        assert kernels(diagnosed(gpuscope, working("next", "time.sleep(1)"))) == ["next"]
    finally:
        Path("stop").touch()
    until(lambda: not Path("started").exists())
