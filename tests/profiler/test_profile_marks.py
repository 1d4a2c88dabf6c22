"""`--capture-range cudaProfilerApi`, on the fake driver."""

import re
from pathlib import Path

from harness import refusal, write
from profiled import blamed, diagnosed, guilty, profile, script
from test_profile_sharing import WITH_NVML

MARKS = ("--capture-range", "cudaProfilerApi")
SOURCE = """
    def steps(kernel, count):
        for _ in range(count):
            launch(kernel, 1000)
            wait()
            time.sleep(0.02)
    steps(b"before", 30)
    mark(1)
    for _ in range(40):
        launch(b"within", 2000)
        wait()
        time.sleep(0.01)  # guilty
    mark(0)
    steps(b"after", {})
    """


def test_only_what_lies_between_the_marks_is_diagnosed(gpuscope):
    diagnosis = diagnosed(gpuscope, script(SOURCE.format(50)), *MARKS)
    assert [(x["name"], x["calls"]) for x in diagnosis["kernels"]] == [("within", 40)]
    assert blamed(diagnosis["findings"][0]) == guilty()
    assert 39 <= diagnosis["step"]["count"] <= 40
    assert (diagnosis["program"]["status"], diagnosis["missing"]) == (0, [])


def test_kernels_that_are_queued_at_the_second_mark_count_even_after_a_capture(gpuscope):
    source = """
        capture(1), launch(b"captured", 10), capture(0)
        mark(1)
        for _ in range(100):
            launch(b"queued", 5000)
        mark(0)
        """
    assert diagnosed(gpuscope, script(source), *MARKS)["kernels"][0]["calls"] == 100


def test_stop_ends_the_program_after_its_second_mark(gpuscope):
    diagnosis = diagnosed(gpuscope, script(SOURCE.format(10**9)), *MARKS, "--stop")
    assert [x["name"] for x in diagnosis["kernels"]] == ["within"]


def test_without_the_flag_the_marks_are_ignored(gpuscope):
    diagnosis = diagnosed(gpuscope, script(SOURCE.format(3)))
    assert {x["name"] for x in diagnosis["kernels"]} == {"before", "within", "after"}


def test_a_program_with_no_mark_is_told_so(gpuscope):
    done = profile(gpuscope, script('launch(b"work", 10)'), *MARKS)
    assert done.returncode == 0
    assert "ended before it called cudaProfilerStart" in done.stderr
    assert not Path("out/recording.gpuscope").exists()


def test_the_window_has_one_owner(gpuscope):
    assert "leave --delay" in refusal(profile(gpuscope, ["true"], *MARKS, "--duration", "1s"))
    assert "cudaProfilerApi" in refusal(profile(gpuscope, ["true"], "--capture-range", "nvtx"))


def test_the_window_ends_at_the_second_mark(gpuscope):
    source = """
        mark(1)
        for _ in range({}):
            launch(b"work", 20000)
            wait()
        mark(0)
        time.sleep(1)
        """
    diagnosis = diagnosed(gpuscope, script(source.format(10)), *MARKS)
    assert diagnosis["coverage"] == 1
    assert 9 <= diagnosis["step"]["count"] <= 10
    (device,) = diagnosed(gpuscope, script(source.format(1)), *MARKS)["devices"]
    assert device["utilization"] > 0.2


def as_two_ranks(source):
    return ["bash", "-c", 'RANK=1 "$@" & RANK=0 "$@"; wait', "bash", *script(source)]


def lagging_ranks(lag_s):
    source = f"""
        time.sleep({lag_s} * int(os.environ["RANK"]))
        mark(1)
        for _ in range(20):
            launch(b"work", 5000)
            wait()
        mark(0)
        """
    return as_two_ranks(source)


def test_a_rank_that_comes_to_its_marks_later_has_its_own_window(gpuscope):
    devices = diagnosed(gpuscope, lagging_ranks(lag_s=1.5), *MARKS)["devices"]
    assert [(x["rank"], x["kernels"]) for x in devices] == [(0, 20), (1, 20)]
    assert all(x["span_s"] < 1 for x in devices)


def test_a_rank_that_makes_no_mark_is_named(gpuscope):
    hurried = {"GPUSCOPE_HANG_DIVISOR": "10"}
    diagnosis = diagnosed(gpuscope, lagging_ranks(lag_s=600), *MARKS, "--stop", env=hurried)
    assert any("rank 1 had not called cudaProfilerStart" in x for x in diagnosis["warnings"])


def test_the_wait_for_other_ranks_is_no_part_of_a_window_without_kernels(gpuscope):
    source = """
        if os.environ["RANK"] == "0":
            mark(1), time.sleep(0.5), mark(0)
        for _ in range(400):
            launch(b"work", 5000)
            wait()
        """
    (finding,) = diagnosed(gpuscope, as_two_ranks(source), *MARKS)["findings"]
    assert re.search(r"in the [5-9]\d\d ms of the capture", finding["evidence"])


def test_memory_that_is_taken_after_the_window_is_not_its_peak(gpuscope):
    source = """
        def hold(mib):
            with open("new", "w") as users:
                users.write(f"used {mib}\\ncompute {os.getpid()} {mib}")
            os.rename("new", "users")
        if os.environ["RANK"] == "0":
            time.sleep(0.5)
            hold(1000)
            mark(1)
            for _ in range(200):
                launch(b"work", 5000)
                wait()
            mark(0)
            time.sleep(1.5)
            hold(7000)
            time.sleep(1.5)
        else:
            time.sleep(5)
        """
    write("users", "used 0")
    diagnosis = diagnosed(gpuscope, as_two_ranks(source), *MARKS, env=WITH_NVML)
    assert "7000" in Path("out/utilization.csv").read_text()
    assert diagnosis["summary"]["peak_memory_bytes"] == 1000 << 20
