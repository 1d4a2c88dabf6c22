"""What a release has written must always open. tests/data has a file of each format and version."""

import csv
import gzip
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from harness import CAPTURES, ROOT, holds, unzipped, write
from page_data import data_on, source_on

DATA = ROOT / "tests/data"
NAME = re.compile(r"gpuscope-[a-z-]+/\d+")


def schema_of(file):
    if file.suffix == ".gz":
        return NAME.search(gzip.decompress(file.read_bytes())[:64].decode("latin-1"))[0]
    return json.loads(file.read_text()).get("schema", "GPU-ML-Bench")


def keys_in(value, path=""):
    """A key that gives a reason comes and goes with its null."""
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item, path)}
    if not isinstance(value, dict):
        return set()
    named = {f"{path}/{key}": item for key, item in value.items() if not key.endswith("_reason")}
    return set(named).union(*(keys_in(item, key) for key, item in named.items()))


def printed(gpuscope, *arguments):
    # So that `info` has something to call missing on any machine.
    done = gpuscope.run(*arguments, "--json", env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


def shown(gpuscope, file):
    report = printed(gpuscope, "report", file, "--out", "pages")
    assert "</html>" in Path("pages/report.html").read_text()
    return report


def opens_whole(gpuscope, file):
    stored = json.loads(file.read_text())
    del stored["version"]
    assert holds(shown(gpuscope, file), stored)


def opens_as_a_benchmark(gpuscope, file):
    """It is appraised anew, so only its figures must stay."""
    stored = json.loads(file.read_text(), parse_constant=lambda _: None)
    assert holds(shown(gpuscope, file)["gemm"], stored["gemm"])


def opens_as_a_recording(gpuscope, file):
    diagnosis = gpuscope.analyze(file)
    assert diagnosis["devices"][0]["kernels"] > 0
    assert diagnosis["findings"][0]["where"]["file"].endswith(file.name.split(".")[0] + ".py")


def reaches_the_page(gpuscope, file):
    stored = json.loads(file.read_text())
    write("run/recording.gpuscope", unzipped("sync_bad.v1.gpuscope.gz"))
    write("run/source.json", file.read_bytes())
    gpuscope.analyze("run")
    assert source_on("analysis/report.html")["excerpts"][0] == stored["excerpts"][0]


def survives_a_new_page(gpuscope, file):
    """A page embeds it, and `report` takes it over from there."""
    stored = json.loads(file.read_text())
    gpuscope.analyze(write("trace.json", unzipped("sleep_per_step.slow.json.gz")))
    page = Path("analysis/report.html")
    own = re.search(r'id="run">(.*?)</script>', page.read_text())[1]
    older = json.dumps(stored | {"of": json.loads(own)["of"]}).replace("<", "\\u003c")
    page.write_text(page.read_text().replace(own, older))
    assert gpuscope.run("report", "analysis", "--out", "pages").returncode == 0
    made = data_on("pages/report.html")
    assert holds([made["views"], made["source"]], [stored["views"], stored["source"]])


def judges_a_capture(gpuscope, file):
    capture = write("run.sqlite", unzipped("uploads_its_input.slow.sqlite.gz"))
    with closing(sqlite3.connect(capture)) as database:
        (uuid,) = database.execute("SELECT uuid FROM TARGET_INFO_GPU").fetchone()
    write(f"state/gpuscope/cards/gpu-{uuid}.json", file.read_bytes())
    diagnosis = gpuscope.analyze(capture, env={"XDG_STATE_HOME": str(Path("state").resolve())})
    rate = json.loads(file.read_text())["figures"]["pcie.h2d"]["value"]
    assert f"reach {rate:.0f} GB/s, by gpuscope bench" in diagnosis["findings"][0]["evidence"]


def keeps_its_keys(*command):
    """For what gpuscope prints and never reads: it is other programs that open these."""

    def check(gpuscope, file):
        assert keys_in(json.loads(file.read_text())) <= keys_in(printed(gpuscope, *command))

    return check


OPENERS = {
    "GPU-ML-Bench": opens_as_a_benchmark,
    "gpuscope-bench/1": opens_as_a_benchmark,
    "gpuscope-card/1": judges_a_capture,
    "gpuscope-compare/1": keeps_its_keys(
        "compare", DATA / "h100.json", DATA / "h200_shared.json", "--max-regression", "5%"
    ),
    "gpuscope-diagnosis/1": opens_whole,
    "gpuscope-fleet/1": opens_whole,
    "gpuscope-info/1": keeps_its_keys("info"),
    "gpuscope-page/1": survives_a_new_page,
    "gpuscope-recording/1": opens_as_a_recording,
    "gpuscope-run-comparison/1": opens_whole,
    "gpuscope-source/1": reaches_the_page,
    "gpuscope-tuning/1": opens_whole,
}
FIXTURES = sorted([*DATA.glob("*.json"), *CAPTURES.glob("*.gpuscope.gz")])


def test_every_format_in_the_source_has_a_fixture():
    source = "".join(file.read_text() for file in (ROOT / "src").rglob("*.[ch]pp"))
    (recording_version,) = re.findall(r'kVersionLine = "(\d+)', source)
    named = {*NAME.findall(source), f"gpuscope-recording/{recording_version}"}
    assert named <= {schema_of(file) for file in FIXTURES} == set(OPENERS)


@pytest.mark.parametrize("file", FIXTURES, ids=lambda file: file.name)
def test_a_fixture_opens(gpuscope, file):
    OPENERS[schema_of(file)](gpuscope, file)


def test_a_stored_summary_takes_a_row_under_its_own_columns(gpuscope):
    stored = (DATA / "summary.csv").read_text()
    shutil.copy(DATA / "summary.csv", ".")
    done = gpuscope.run(
        "report", DATA / "h100.json", "--out", ".", "--csv-summary", env={"TZ": "UTC"}
    )
    assert done.returncode == 0, done.stderr
    old = list(csv.DictReader(stored.splitlines()))
    *kept, added = csv.DictReader(Path("summary.csv").read_text().splitlines())
    assert holds(kept, old)
    assert holds(added, old[0])
