"""The source that `profile` saves beside its recording."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import jsonschema
import pytest
from harness import ROOT, closed, refusal, write
from profiled import FAKE_DRIVER, diagnosed, guilty, profile, report, script
from test_profile_attach import STALLING, attached
from test_profile_blocks import PROGRAM, said
from test_profile_ranks import JOB, run_job

SCHEMA = json.loads((ROOT / "schemas/source.schema.json").read_text(), object_hook=closed)
SAVED = Path("out/source.json")
TRAIN = """
def unrelated():
    return "not pointed to"

def train(steps=30, password="open sesame"):
    for _ in range(steps):
        launch(b"work", 2000)
        wait()
        time.sleep(0.01)  # guilty
"""
HELPER = "import time\nfrom fake_cuda import *\n" + TRAIN
STALL = "        time.sleep(0.01)  # guilty"


def saved(folder="out"):
    source = json.loads(Path(folder, "source.json").read_text())
    jsonschema.validate(source, SCHEMA)
    assert source["fingerprint"] == report(folder)["sources"][0]["fingerprint"]
    return source


def line_at(source, file, line):
    first = source["excerpts"][0]
    assert first["file"] == file
    return dict(enumerate(first["lines"], first["first_line"]))[line]


def files_with(text):
    return {x.name for x in Path("out").iterdir() if text.encode() in x.read_bytes()}


def test_the_function_is_saved_masked_and_stays_out_of_the_other_files(gpuscope):
    diagnosed(gpuscope, script(TRAIN + "train()"))
    assert line_at(saved(), *guilty()) == STALL
    assert saved()["excerpts"][0]["lines"][0] == 'def train(steps=30, password="***"):'
    assert files_with("sesame") == files_with("not pointed to") == set()
    assert files_with("# guilty") - {"report.html"} == {"source.json"}
    assert "source.json" not in str(gpuscope.analyze("out"))


def test_a_script_that_rewrites_itself_is_shown_as_it_ran(gpuscope):
    command = script(TRAIN + "open(__file__, 'w').write('pass'); train()")
    place = guilty()
    diagnosed(gpuscope, command)
    assert line_at(saved(), *place) == STALL


def test_a_module_is_read_when_it_is_first_seen(gpuscope):
    write("helper.py", HELPER)
    place = guilty("helper.py")
    diagnosed(gpuscope, script("import helper; helper.train(150); os.remove('helper.py')"))
    assert line_at(saved(), *place) == STALL


def test_a_module_that_changed_before_it_was_seen_is_left_out(gpuscope):
    write("helper.py", HELPER)
    source = "import helper; time.sleep(0.05); open('helper.py', 'a').write('#'); helper.train()"
    diagnosed(gpuscope, script(source))
    assert "helper.py: changed since the program started" in saved()["remark"]
    assert files_with("# guilty") == set()


def test_it_is_saved_again_when_the_report_is_updated(gpuscope):
    source = TRAIN + "while not os.path.exists('out/report.html'): train(5)"
    assert diagnosed(gpuscope, script(source), "--duration", "1s")["program"]["status"] == 0
    assert line_at(saved(), *guilty()) == STALL


def test_no_source_saves_none_and_an_earlier_runs_moves_with_it(gpuscope):
    command = script(TRAIN + "train()")
    diagnosed(gpuscope, command)
    first = SAVED.read_text()
    diagnosed(gpuscope, command, "--no-source")
    assert [x.read_text() for x in Path("out").glob("earlier/*/source.json")] == [first]
    shutil.rmtree("out/earlier")
    assert (SAVED.exists(), files_with("# guilty")) == (False, set())


def test_a_users_file_of_that_name_is_kept(gpuscope):
    done = profile(gpuscope, script(TRAIN + "train(); open('out/source.json', 'w').write('mine')"))
    assert (done.returncode, "the source is not saved" in done.stderr) == (0, True)
    assert "source.json" in refusal_of_next_run(gpuscope)
    diagnosed(gpuscope, script(TRAIN + "train()"), "--no-source")
    assert SAVED.read_text() == "mine"


def refusal_of_next_run(gpuscope):
    for file in set(Path("out").iterdir()) - {SAVED}:
        file.unlink()
    return refusal(profile(gpuscope, ["true"]))


def test_each_rank_has_its_own(gpuscope):
    run_job(gpuscope, JOB, 3)
    assert len({saved(f"out/rank{x}")["fingerprint"] for x in range(3)}) == 3
    assert "0.04 if is_late" in str(saved("out/rank2")["excerpts"])


def running(start, *launcher):
    process = start(*launcher, *script(STALLING), env={**os.environ, **FAKE_DRIVER})
    assert process.stdout.readline() == "ready\n"
    return process


def test_a_running_job_has_its_source_until_that_is_edited(gpuscope, start):
    process = running(start)
    attached(gpuscope, process)
    assert line_at(saved(), *guilty()) == "    time.sleep(0.01)  # guilty"
    os.utime("train.py", (time.time(), time.time()))
    attached(gpuscope, process)
    assert (saved()["excerpts"], "changed since" in saved()["remark"]) == ([], True)


def test_no_file_of_the_host_is_read_for_a_container(gpuscope, start):
    unshare = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-current-user"])]
    if subprocess.run([*unshare, "true"], check=False, capture_output=True).returncode != 0:
        pytest.skip("this machine allows no mount namespace")
    attached(gpuscope, running(start, *unshare))
    assert saved()["excerpts"] == []


def test_a_block_has_its_source_unless_it_says_otherwise(python):
    source = """
    with gpuscope.profile(out="out"):
        train()
    with gpuscope.profile(out="bare", source=False):
        train()
    say("done")
    """
    said(python, source)
    assert line_at(saved(), *guilty(PROGRAM)) == STALL
    assert [Path("bare", x).exists() for x in ("report.json", "source.json")] == [True, False]
