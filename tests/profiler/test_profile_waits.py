"""The waits for events and streams in a recording."""

from profiled import RECORDING, diagnosed, script
from recorded import exported

DEFAULT, PER_THREAD, SIDE, UNKNOWN = 7, 14, 21, -1
FORK_AND_JOIN = """
    for _ in range(5):
        launch(b"produce", 2000)
        record_event(100, None, 0)
        stream_wait(SIDE_STREAM, 100)
        launch_on_side_stream(b"consume", 1000)
        record_event(100, SIDE_STREAM, 0)
        wait_for_event(100)
        wait()
"""


def recorded(gpuscope, source, *flags):
    diagnosed(gpuscope, script(source), *flags)
    return exported(gpuscope, RECORDING)


def waits_in(events):
    waits = (x for x in events if x["cat"] == "cuda_sync")
    return sorted(waits, key=lambda x: x["args"]["correlation"])


def described(events):
    return [(x["name"], x["args"]["stream"], x["args"]["wait_on_stream"]) for x in waits_in(events)]


def test_each_wait_names_its_streams_and_the_call_that_recorded_its_event(gpuscope):
    events = recorded(gpuscope, FORK_AND_JOIN)
    assert described(events) == 5 * [
        ("Stream Wait Event", SIDE, DEFAULT),
        ("Event Sync", UNKNOWN, SIDE),
        ("Stream Sync", DEFAULT, UNKNOWN),
    ]
    kernels = {x["args"]["correlation"]: x for x in events if x["cat"] == "kernel"}
    for wait in (x["args"] for x in waits_in(events) if x["name"] != "Stream Sync"):
        before = kernels[wait["wait_on_cuda_event_record_corr_id"] - 1]
        assert before["args"]["stream"] == wait["wait_on_stream"]
    calls = {x["args"]["correlation"]: x["name"] for x in events if x["cat"] == "cuda_runtime"}
    assert set(calls.values()) == {"cuLaunchKernel", "cuEventSynchronize", "cuStreamSynchronize"}
    assert [calls.get(x["args"]["correlation"]) for x in waits_in(events)[:3]] == [
        None,
        "cuEventSynchronize",
        "cuStreamSynchronize",
    ]


def test_the_default_streams_have_the_numbers_of_their_work(gpuscope):
    source = """
    launch(b"work", 100)
    LEGACY, PER_THREAD, NO_STREAM = 1, 2, 999
    for stream, variant in (None, 0), (None, 1), (LEGACY, 1), (PER_THREAD, 0), (NO_STREAM, 0):
        record_event(100, stream, variant)
        stream_wait(SIDE_STREAM, 100)
    """
    streams = [stream for _, _, stream in described(recorded(gpuscope, source))]
    assert streams == [DEFAULT, PER_THREAD, DEFAULT, PER_THREAD, UNKNOWN]


def test_a_capture_and_a_failed_call_leave_no_wait(gpuscope):
    source = """
    launch(b"work", 100)
    record_event(100, None, 0)
    stream_wait(SIDE_STREAM, None)
    capture(1)
    record_event(100, None, 0)
    stream_wait(SIDE_STREAM, 100)
    capture(0)
    stream_wait(SIDE_STREAM, 100)
    """
    assert described(recorded(gpuscope, source)) == [("Stream Wait Event", SIDE, UNKNOWN)]


def test_an_event_of_an_earlier_burst_is_unknown(gpuscope):
    source = """
    record_event(100, None, 0)
    while detachments() < 2:
        launch(b"work", 1)
        stream_wait(SIDE_STREAM, 100)
        wait()
    """
    diagnosed(gpuscope, script(source), env={"GPUSCOPE_BURST_DIVISOR": "100"})
    waits = described(exported(gpuscope, RECORDING))
    streams = [stream for name, _, stream in waits if name == "Stream Wait Event"]
    assert (streams[0], streams[-1]) == (DEFAULT, UNKNOWN)
