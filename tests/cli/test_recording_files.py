"""Recordings as files: real ones, cut and damaged ones, and the time between bursts."""

import random

import pytest
from harness import CAPTURES, found, refusal, unzipped, write
from profiled import RECORDING, blamed, guilty, profile, script

REAL = "infer_bad.v1.gpuscope.gz"
UUID = "GPU-1a1a1a1a-1a1a-1a1a-1a1a-1a1a1a1a1a1a"


def test_a_recording_of_version_1_opens_whole(gpuscope):
    diagnosis = gpuscope.analyze(CAPTURES / REAL)
    finding = diagnosis["findings"][0]
    assert (finding["cause"], blamed(finding)[1]) == ("host-stall", 22)
    assert finding["where"]["file"].endswith("infer_bad.py")
    assert (diagnosis["framework"], diagnosis["step"]["count"]) == ("PyTorch", 30)
    assert diagnosis["warnings"] == []


@pytest.mark.parametrize(
    ("name", "cause", "line", "saved"),
    [("upload_jax_bad", "transfer-bound", 19, 0.98), ("sync_bad", "sync-stall", 21, 0.35)],
)
def test_real_recordings_predict_what_their_fixes_saved(gpuscope, name, cause, line, saved):
    finding = gpuscope.analyze(CAPTURES / f"{name}.v1.gpuscope.gz")["findings"][0]
    assert (finding["cause"], blamed(finding)[1]) == (cause, line)
    assert 1 - 1 / finding["speedup"] == pytest.approx(saved, abs=0.1)


def test_a_cut_recording_yields_more_the_later_it_is_cut(gpuscope):
    whole = unzipped(REAL)
    counts = []
    for share in (0.01, 0.3, 0.6, 0.8, 0.9, 0.9999):
        diagnosis = gpuscope.analyze(write("cut", whole[: int(share * len(whole))]))
        assert any("cut short" in warning for warning in diagnosis["warnings"])
        assert "gpu-unused" not in found(diagnosis)
        counts.append(sum(device["kernels"] for device in diagnosis["devices"]))
    assert counts == sorted(counts)
    assert counts[-1] == gpuscope.analyze(CAPTURES / REAL)["devices"][0]["kernels"]


def test_damage_is_never_read_silently(gpuscope):
    whole = unzipped(REAL)
    for place in random.Random(1).sample(range(1000, len(whole)), 8):
        damaged = whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]
        assert any("damaged" in x for x in gpuscope.analyze(write("file", damaged))["warnings"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda whole: whole.replace(b"recording/1", b"recording/2", 1), 'version "2"'),
        (lambda whole: whole.replace(b"\n", b"\r\n"), "as a binary file"),
        (lambda whole: whole[:40], "before its first record"),
    ],
)
def test_a_recording_that_cannot_be_read_is_refused(gpuscope, change, words):
    assert words in refusal(gpuscope.run("analyze", write("file", change(unzipped(REAL)))))


def write_log(end_s, busy_at):
    rows = [f"0, {UUID}, {busy_at(at / 20)}, {at / 20}\n" for at in range(int(20 * end_s))]
    return write("log.csv", "index, uuid, utilization.gpu [%], elapsed [s]\n" + "".join(rows))


def test_traced_steps_that_are_not_typical_are_doubted(gpuscope):
    source = """
        origin_s = int(os.environ["GPUSCOPE_RECORDER"].split()[0]) / 1e9
        def run(until):
            while not until():
                for name in (b"a", b"b", b"c", b"d"):
                    launch(name, 10)
                wait()

        run(detachments)
        print(traced_s := time.time() - origin_s)
        run(lambda: time.time() - origin_s > traced_s + 1.5)
    """
    done = profile(gpuscope, script(source), env={"GPUSCOPE_BURST_DIVISOR": "2"})
    traced_s = float(done.stdout)
    for later, is_doubted in ((90, False), (65, True)):
        log = write_log(traced_s + 1.5, lambda at_s, later=later: 90 if at_s < traced_s else later)
        warnings = gpuscope.analyze(RECORDING, log)["warnings"]
        assert any("the sensors read" in x for x in warnings) == is_doubted


def test_a_rare_stall_between_bursts_is_found_from_the_log(gpuscope):
    source = """
        origin_s = int(os.environ["GPUSCOPE_RECORDER"].split()[0]) / 1e9
        def run(seconds):
            end = time.time() + seconds
            while time.time() < end:
                for name in (b"a", b"b", b"c", b"d") * 5:
                    launch(name, 500)
                wait()
            print(time.time() - origin_s)

        run(1.5)
        done = detachments()
        while detachments() == done:
            launch(b"a", 1)
        print(time.time() - origin_s)
        time.sleep(0.5)  # guilty
        print(time.time() - origin_s)
        run(1)
    """
    done = profile(gpuscope, script(source), env={"GPUSCOPE_BURST_DIVISOR": "200"})
    _, from_s, to_s, end_s = map(float, done.stdout.split())
    log = write_log(end_s, lambda at_s: 0 if from_s < at_s - 0.1 < to_s else 97)
    diagnosis = gpuscope.analyze(RECORDING, log)
    finding = diagnosis["findings"][0]
    assert (finding["cause"], blamed(finding)) == ("host-stall", guilty())
    assert finding["evidence"].startswith("Once in")
    loop_s = diagnosis["steady"]["to_s"] - diagnosis["steady"]["from_s"]
    assert finding["share"] == pytest.approx((to_s - from_s) / loop_s, abs=0.05)
    short = write("short.csv", "".join(log.read_text().splitlines(True)[:8]))
    assert any("goes unseen" in x for x in gpuscope.analyze(RECORDING, short)["warnings"])
    gpuscope.analyze(RECORDING, "--export-trace", "exported.json")
    assert any("in bursts" in x for x in gpuscope.analyze("exported.json")["warnings"])
    assert any("goes unseen" in x for x in gpuscope.analyze(RECORDING)["warnings"])
