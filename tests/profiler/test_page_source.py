"""Where the source on the page of `analyze` comes from."""

import json
import shutil
from pathlib import Path

import pytest
from harness import refusal, write
from page_data import source_on
from profiled import diagnosed, script

TRAIN = """
def train():
    for _ in range(30):
        launch(b"work", 2000)
        wait()
        time.sleep(0.01)  # as it ran </script>
train()
"""
SAVED = Path("out/source.json")


def analyzed(gpuscope, *flags):
    gpuscope.analyze("out", *flags)
    return source_on("analysis/report.html")


@pytest.fixture
def run(gpuscope):
    diagnosed(gpuscope, script(TRAIN))


@pytest.mark.usefixtures("run")
def test_the_saved_source_is_shown_again(gpuscope):
    excerpts = json.loads(SAVED.read_text())["excerpts"]
    Path("train.py").unlink()
    assert excerpts[0]["lines"][-1].endswith("# as it ran </script>")
    assert source_on("out/report.html")["excerpts"] == analyzed(gpuscope)["excerpts"] == excerpts


@pytest.mark.usefixtures("run")
def test_a_letter_that_is_not_utf8_costs_only_itself(gpuscope):
    write("copy/train.py", Path("train.py").read_bytes().replace(b"as it ran", b"caf\xe9 au lait"))
    line = analyzed(gpuscope, "--source", "copy")["excerpts"][0]["lines"][-1]
    assert line.endswith("# caf\ufffd au lait </script>")


@pytest.mark.usefixtures("run")
def test_a_path_that_the_capture_names_is_never_read(gpuscope):
    stored = json.loads(SAVED.read_text())
    spoiled = ({**stored, "fingerprint": "1-0"}, {**stored, "excerpts": 1}, {})
    for contents in spoiled:
        SAVED.write_text(json.dumps(contents))
        source = analyzed(gpuscope)
        assert (source["excerpts"], "--source DIR" in source["remark"]) == ([], True)


@pytest.mark.usefixtures("run")
def test_a_folder_comes_before_the_saved_source(gpuscope):
    text = Path("train.py").read_text()
    write("copy/train.py", text.replace("as it ran", "as copied"))
    assert "as copied" in analyzed(gpuscope, "--source", "copy")["excerpts"][0]["lines"][-1]

    write("copy/train.py", text.replace("def train", "def other"))
    source = analyzed(gpuscope, "--source", "copy")
    assert (source["excerpts"], "another version" in source["remark"]) == ([], True)

    shutil.rmtree("copy")
    Path("copy").mkdir()
    Path("copy/train.py").symlink_to("../train.py")
    source = analyzed(gpuscope, "--source", "copy")
    assert (source["excerpts"], "not found" in source["remark"]) == ([], True)


@pytest.mark.usefixtures("run")
def test_no_source_leaves_it_out_and_says_so(gpuscope):
    source = analyzed(gpuscope, "--no-source")
    assert (source["excerpts"], "--no-source" in source["remark"]) == ([], True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(("--source", "absent"), "not a folder"), (("--source", ".", "--no-source"), "--no-source")],
)
def test_bad_flags_are_refused_before_a_capture_is_read(gpuscope, flags, cause):
    assert cause in refusal(gpuscope.run("analyze", "absent.json", *flags))


@pytest.mark.usefixtures("run")
def test_a_file_whose_lines_have_moved_is_left_out(gpuscope):
    write("now/train.py", Path("train.py").read_text().replace("wait()\n", "wait()\n\n"))
    source = analyzed(gpuscope, "--source", "now")
    assert (source["excerpts"], "another version" in source["remark"]) == ([], True)
