"""Native call stacks, and that sampling them leaves the program undisturbed."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import until, x86_only
from stacks import HELPERS, NATIVE_SOURCE, PROBE, Sampler, marked, native_stack, resolve


@pytest.fixture(params=["O0", "O2"])
def program(request):
    return HELPERS / f"native_{request.param}"


def in_source(stack):
    named = (name for frame in stack for name in resolve(frame))
    return [name for name in named if name.startswith(str(NATIVE_SOURCE))]


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def switches_of(pid):
    return re.findall(r".*ctxt_switches.*", Path(f"/proc/{pid}/status").read_text())


def test_a_native_program_reads_its_own_stack(native, program):
    stack = native("own", program).stdout.read().strip().splitlines()
    assert all(re.fullmatch(r"/.+\+0x[0-9a-f]+", frame) for frame in stack)
    assert in_source(stack) == native_stack(("own", "work::act"))
    assert re.fullmatch(r"__libc_start_main\w* in libc[-.].*", *resolve(stack[-2]))


@x86_only
def test_a_running_native_thread_is_unwound(native, program):
    child = native("spin", program)
    sampler = Sampler(child.pid)
    expected = native_stack(("spin", "work::spin"), ("call spin", "work::act"))
    until(lambda: in_source(sampler.sample().get(child.pid, [])) == expected)
    assert all(in_source(stack) == expected for stack in sampler.stacks(child.pid, 20))
    assert (sampler.sample(may_stop=False), sampler.is_python()) == ({}, False)
    child.send_signal(signal.SIGUSR1)
    assert (child.wait(), sampler.trouble()) == (43, "")


@x86_only
def test_a_sleeping_native_thread_is_unwound_and_sleeps_on(native, program):
    child = native("sleep", program)
    until(lambda: state_of(child.pid) == "S")
    for stack in Sampler(child.pid).stacks(child.pid, 20):
        assert in_source(stack) == native_stack(("sleep", "work::act"))
    assert child.poll() is None


@x86_only
def test_a_thread_in_a_call_that_a_stop_would_fail_is_never_woken(native, program):
    child = native("block", program)
    until(lambda: state_of(child.pid) == "S")
    sampler = Sampler(child.pid)
    sampler.sample()
    before = switches_of(child.pid)
    for stack in sampler.stacks(child.pid, 20):
        assert in_source(stack)[0] == marked(NATIVE_SOURCE, "poll", "work::poll_events")
    assert switches_of(child.pid) == before


@x86_only
@pytest.mark.parametrize(("mode", "samples"), [("poll", 3000), ("signals", 200)])
def test_stops_cause_no_eintr_and_neither_lose_nor_invent_signals(native, mode, samples):
    child = native(mode)
    sampler = Sampler(child.pid)
    read = sum(child.pid in sampler.sample() for _ in range(samples))
    assert child.poll() is None
    assert read > 0


@x86_only
def test_job_control_works_while_sampling(native):
    child = native("spin")
    sampler = Sampler(child.pid)

    def event(kind):
        sampler.sample()
        return os.waitid(os.P_PID, child.pid, kind | os.WNOHANG)

    for _ in range(20):
        child.send_signal(signal.SIGSTOP)
        stop = until(lambda: event(os.WSTOPPED))
        assert (stop.si_code, stop.si_status) == (os.CLD_STOPPED, signal.SIGSTOP)
        sampler.stacks(child.pid, 3)
        # A thread that is let go counts as running until it is back in its stop.
        until(lambda: state_of(child.pid) == "T")
        child.send_signal(signal.SIGCONT)
        assert until(lambda: event(os.WCONTINUED)).si_code == os.CLD_CONTINUED


@x86_only
@pytest.mark.parametrize(
    "launcher",
    [[], ["sh", "-c", 'sh -c \'echo $$; exec "$@"\' sh "$@"; exit $?', "sh"]],
    ids=["child", "grandchild"],
)
def test_the_exit_status_survives_threads_that_end_while_sampled(start, launcher):
    for _ in range(30):
        child = start(*launcher, HELPERS / "native_O2", "churn")
        sampler = Sampler(int(child.stdout.readline()) if launcher else child.pid)
        # Popen would take a status that has been lost for 0.
        while child.poll() is None:
            sampler.sample()
        assert (child.returncode, sampler.trouble()) == (42, "")


@x86_only
def test_a_refused_stop_is_explained(native):
    child = native("traced")
    sampler = Sampler(child.pid)
    until(lambda: sampler.sample() == {} and sampler.trouble())
    assert re.search("refuses.*running threads.*(SYS_PTRACE|ptrace_scope)", sampler.trouble())


def test_a_refused_read_is_explained(native):
    child = native("private")
    script = f"""
import ctypes, os
probe = ctypes.CDLL({str(PROBE)!r})
probe.open_sampler.restype = ctypes.c_void_p
probe.sample.restype = probe.trouble.restype = ctypes.c_char_p
if os.getuid() == 0:
    os.setuid(65534)
sampler = ctypes.c_void_p(probe.open_sampler({child.pid}))
print(probe.sample(sampler, True), probe.trouble(sampler))
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert re.match("b'' .*refuses to let gpuscope read.*(SYS_PTRACE|ptrace_scope)", output)
