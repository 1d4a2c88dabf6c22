"""What the utilization log says of the time between bursts."""

import pytest
from harness import write
from profiled import RECORDING, blamed, guilty, profile, script

UUID = "GPU-1a1a1a1a-1a1a-1a1a-1a1a-1a1a1a1a1a1a"


def write_log(end_s, busy_at):
    rows = [f"0, {UUID}, {busy_at(at / 20)}, {at / 20}\n" for at in range(int(20 * end_s))]
    return write("log.csv", "index, uuid, utilization.gpu [%], elapsed [s]\n" + "".join(rows))


def test_traced_steps_that_are_not_typical_get_a_warning(gpuscope):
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
    for later, gets_a_warning in ((90, False), (65, True)):
        log = write_log(traced_s + 1.5, lambda at_s, later=later: 90 if at_s < traced_s else later)
        warnings = gpuscope.analyze(RECORDING, log)["warnings"]
        assert any("the sensors read" in x for x in warnings) == gets_a_warning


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
            wait()  # A fast host would queue more than can drain, and CUPTI would stay attached.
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


def test_another_thread_ends_a_burst_only_a_second_after_the_last_graph(gpuscope):
    source = """
        def help():
            while not detachments():
                launch(b"copy", 1)
                wait()

        start_s = time.monotonic()
        launch_graph(1, 10)
        (helper := threading.Thread(target=help)).start()
        helper.join()
        print(time.monotonic() - start_s)
    """
    done = profile(gpuscope, script(source), env={"GPUSCOPE_BURST_DIVISOR": "200"})
    assert float(done.stdout) >= 1
