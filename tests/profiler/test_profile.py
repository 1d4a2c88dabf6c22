"""What `gpuscope profile` finds, on a fake driver whose kernels take the time they are told."""

import shutil
import sys
from pathlib import Path

import pytest
from binaries import assert_needs_only_glibc, readelf
from harness import BUILD, ROOT, STALLS, found, refusal, write, x86_only
from profiled import FAKE_DRIVER, RECORDING, blamed, diagnosed, guilty, profile, report, script

SLEEPS = """
    def step():
        launch(b"first", 3000)
        launch(b"second", 2000)
        wait()
        time.sleep(0.02)  # guilty

    for _ in range(30):
        step()
"""
IN_BURSTS = {"GPUSCOPE_BURST_DIVISOR": "1000"}


def test_a_sleep_is_found_on_its_line(gpuscope):
    done = profile(gpuscope, script(SLEEPS))
    diagnosis = report()
    finding = diagnosis["findings"][0]
    assert (finding["cause"], blamed(finding)) == ("host-stall", guilty())
    assert finding["where"]["function"] == "step"
    assert "Remove the sleep" in finding["fix"]
    assert diagnosis["coverage"] == 1
    assert diagnosis["devices"][0]["kernels"] == 60
    assert diagnosis["devices"][0]["busy_s"] == pytest.approx(30 * 0.005)
    assert diagnosis["devices"][0]["name"] == "Fake GPU"
    assert diagnosis["recording"]["command"] == script(SLEEPS)
    assert f"train.py:{guilty()[1]} (step)" in done.stderr
    assert done.stdout == ""


def test_analyze_reads_the_folder_again(gpuscope):
    first = diagnosed(gpuscope, script(SLEEPS))
    Path("train.py").unlink()
    again = gpuscope.analyze("out")
    for key in ("findings", "devices", "step", "kernels", "recording"):
        assert again[key] == first[key]


def test_a_busy_gpu_gets_no_stall(gpuscope):
    source = """
        for _ in range(20):
            launch(b"first", 20000)
            launch(b"second", 20000)
        wait()
    """
    diagnosis = diagnosed(gpuscope, script(source))
    assert not STALLS.intersection(found(diagnosis))
    assert diagnosis["devices"][0]["utilization"] > 0.99


@pytest.mark.parametrize("is_same", [True, False])
def test_an_upload_of_the_same_bytes_is_recognised(gpuscope, is_same):
    source = f"""
        batches = [os.urandom(2 << 20) for _ in range(20)]
        for step in range(20):
            upload(batches[{0 if is_same else "step"}], 2 << 20)  # guilty
            launch(b"kernel", 100)
        wait()
    """
    (finding,) = (
        x for x in diagnosed(gpuscope, script(source))["findings"] if x["cause"] == "transfer-bound"
    )
    assert blamed(finding) == guilty()
    assert ("the same data" in finding["evidence"]) == is_same
    assert ("once, before the loop" in finding["fix"]) == is_same


def test_a_thread_without_python_frames_is_blamed_on_the_line_that_waits_for_it(gpuscope):
    source = """
        import ctypes
        driver, libc, thread = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(None), ctypes.c_ulong()
        for _ in range(5):
            libc.pthread_create(ctypes.byref(thread), None, driver.fake_backward, None)
            libc.pthread_join(thread, None)  # guilty
    """
    finding = diagnosed(gpuscope, script(source))["findings"][0]
    assert (finding["cause"], blamed(finding)) == ("host-stall", guilty())


@x86_only
def test_a_native_program_gets_its_line_its_kernels_names_and_its_ranges(gpuscope):
    diagnosis = diagnosed(gpuscope, [BUILD / "tests/native_loop"])
    finding = diagnosis["findings"][0]
    assert blamed(finding) == guilty(ROOT / "tests/programs/native_loop.cpp")
    assert (finding["cause"], "sleeps" in finding["evidence"]) == ("host-stall", True)
    assert diagnosis["kernels"][0]["name"] == "solve(float*, int)"
    assert (diagnosis["step"]["found_by"], diagnosis["step"]["count"]) == ("markers", 40)


@x86_only
def test_a_program_that_is_rebuilt_meanwhile_gets_no_line_of_the_new_build(gpuscope):
    shutil.copy(BUILD / "tests/native_loop", "loop")
    diagnosis = diagnosed(gpuscope, ["sh", "-c", "./loop; sleep 0.5; touch loop"])
    assert "native_loop.cpp" not in str(diagnosis["findings"])
    assert any("changed while it was profiled" in text for text in diagnosis["warnings"])


def test_children_are_followed_and_keep_their_ranks(gpuscope):
    child = " ".join(script(SLEEPS))
    diagnosis = diagnosed(gpuscope, ["sh", "-c", f"RANK=3 {child} & RANK=1 {child}; wait"])
    assert [(x["rank"], x["kernels"]) for x in diagnosis["devices"]] == [(1, 60), (3, 60)]
    assert blamed(diagnosis["findings"][0]) == guilty()


def test_a_program_that_never_touches_the_gpu(gpuscope):
    source = (
        "import time\nend = time.time() + 0.5\nwhile time.time() < end:\n    9**99999  # guilty\n"
    )
    (finding,) = diagnosed(gpuscope, [sys.executable, write("train.py", source)])["findings"]
    assert (finding["cause"], blamed(finding)) == ("gpu-unused", guilty())
    assert found(diagnosed(gpuscope, ["true"])) == ["gpu-unused"]


MANY_STEPS = """
    for step in range(400):
        for name in (b"a", b"b", b"c", b"d"):
            launch(name, 500)
        wait()
        time.sleep(0.002)  # guilty
    print(detachments())
"""


def test_bursts_give_the_diagnosis_of_the_whole(gpuscope):
    done = profile(gpuscope, script(MANY_STEPS), env=IN_BURSTS)
    diagnosis = report()
    assert int(done.stdout) > 1
    assert diagnosis["recording"]["bursts"] > 1
    assert 0 < diagnosis["coverage"] < 1
    assert diagnosis["devices"][0]["kernels"] < 1600
    assert (found(diagnosis)[0], blamed(diagnosis["findings"][0])) == ("host-stall", guilty())
    assert diagnosis["devices"][0]["utilization"] == pytest.approx(
        2 / diagnosis["step"]["mean_ms"], rel=0.01
    )


def test_full_traces_everything(gpuscope):
    diagnosis = diagnosed(gpuscope, script(MANY_STEPS), "--full", env=IN_BURSTS)
    assert (diagnosis["coverage"], diagnosis["devices"][0]["kernels"]) == (1, 1600)


def test_an_old_cupti_is_never_detached(gpuscope):
    done = profile(gpuscope, script(MANY_STEPS), env={**IN_BURSTS, "FAKE_CUPTI_VERSION": "22"})
    assert int(done.stdout) == 0
    assert report()["recording"]["bursts"] > 1


def test_json_stands_alone_on_standard_output(gpuscope):
    done = profile(gpuscope, ["echo", "the program's own"], "--json")
    assert done.stdout == Path("out/report.json").read_text()
    assert "the program's own" in done.stderr


def test_the_environment_is_not_recorded(gpuscope):
    diagnosed(gpuscope, script(SLEEPS), env={"SOME_TOKEN": "a-secret-value"})
    assert not any(b"a-secret-value" in x.read_bytes() for x in Path("out").iterdir())


def test_an_earlier_run_in_the_folder_is_kept(gpuscope):
    diagnosed(gpuscope, script(SLEEPS))
    first = RECORDING.read_bytes()
    diagnosed(gpuscope, ["true"])
    (kept,) = Path("out/earlier").glob("*/recording.gpuscope")
    assert kept.read_bytes() == first
    assert found(gpuscope.analyze("out")) == ["gpu-unused"]


def test_the_recorder_shows_only_its_own_symbols_and_needs_only_glibc(installation):
    library = installation / "lib/gpuscope/gpuscope-recorder.so"
    symbols = [line.split() for line in readelf("--dyn-syms", library).splitlines()]
    defined = {x[7] for x in symbols if len(x) > 7 and x[6].isdigit()}
    assert {x for x in defined if not x.startswith("gpuscope_")} == {
        "InitializeInjection",
        "InitializeInjectionNvtx2",
    }
    assert_needs_only_glibc(library)


@pytest.mark.parametrize(
    ("words", "sign"),
    [
        ((), "name the program"),
        (("--stop", "--", "true"), "give --duration"),
        (("--delay", "soon", "--", "true"), '--delay cannot be "soon"'),
        (("--duration", "0", "--", "true"), "more than 0"),
        (("--kernels", "--duration", "5", "--", "true"), "add --stop"),
        (("--ful", "--", "true"), "--full"),
        (("--out", "/proc/nowhere", "--", "true"), "/proc/nowhere"),
    ],
)
def test_bad_usage_is_refused_before_the_program_runs(gpuscope, words, sign):
    assert sign in refusal(gpuscope.run("profile", *words, env=FAKE_DRIVER))
    assert not Path("gpuscope-results").exists()
