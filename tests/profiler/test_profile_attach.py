"""`gpuscope profile --pid`, on the fake driver."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import fake_libraries, found, refusal, until, write, x86_only
from profiled import FAKE_DRIVER, blamed, guilty, report, script
from test_profile_operators import WITH_PYTORCH

pytestmark = x86_only

STALLING = """
    start_event_thread()
    threading.Thread(target=lambda: (sys.stdin.read(), os._exit(7))).start()
    print("ready", flush=True)
    while True:
        launch(b"work", 2000)
        wait()
        time.sleep(0.01)  # guilty
    """
# It ends when its input does, and says whether the diverted threads' sleeps were whole.
STEADY = """
    start_event_thread()
    done, failures = threading.Event(), []
    def sleep_in_turns():
        while not done.is_set():
            start_s = time.monotonic()
            time.sleep(0.05)
            failures.extend(["short"] * (time.monotonic() - start_s < 0.05))
    threading.Thread(target=sleep_in_turns).start()
    threading.Thread(target=lambda: (sys.stdin.read(), done.set())).start()
    print("ready", flush=True)
    while not done.is_set():
        launch(b"work", 500)
        wait()
    print(failures, detachments())
    """


@pytest.fixture
def job(start):
    def started(source, *launcher, **options):
        env = {**os.environ, **FAKE_DRIVER, **options.pop("env", {})}
        process = start(*launcher, *script(source), env=env, stderr=subprocess.PIPE, **options)
        assert process.stdout.readline() == "ready\n"
        return process

    return started


def attach(gpuscope, process, *flags, env=None):
    words = ("profile", "--out", "out", "--pid", str(process), *flags)
    return gpuscope.run(*words, env={**FAKE_DRIVER, **(env or {})})


def attached(gpuscope, process, duration="1500ms", **options):
    done = attach(gpuscope, process.pid, "--duration", duration, **options)
    assert done.returncode == 0, done.stderr
    return report()


def start_attaching(gpuscope, process):
    words = ["profile", "--out", "out", "--pid", str(process.pid), "--duration", "1h"]
    env = {**os.environ, **FAKE_DRIVER}
    return subprocess.Popen([gpuscope.path, *words], env=env, stderr=subprocess.DEVNULL)


def has_kernels():
    recording = Path("out/recording.gpuscope")
    return recording.exists() and b"work" in recording.read_bytes().replace(b"/work", b"")


def threads_of(process):
    return len(os.listdir(f"/proc/{process.pid}/task"))


def ended(process):
    output, errors = process.communicate()
    assert errors == ""
    return process.returncode, output


def test_a_running_job_gets_its_cause_and_line_and_runs_on(gpuscope, job):
    process = job(STALLING)
    threads = threads_of(process)
    for _ in range(2):
        diagnosis = attached(gpuscope, process)
        assert found(diagnosis)[0] == "host-stall"
        assert blamed(diagnosis["findings"][0]) == guilty()
        assert diagnosis["recording"]["command"][-1].endswith("train.py")
        assert diagnosis["program"] == {"status": None, "signal": None, "error": None}
        assert diagnosis["missing"] == []
        # The time in which the recorder is loaded, or ends, is none of the job's.
        assert 0.5 < diagnosis["steady"]["capture_s"] < 1.6
    until(lambda: threads_of(process) == threads)
    assert ended(process) == (7, "")


def test_the_ranks_of_a_launcher_are_recorded_and_a_forked_worker_is_not(gpuscope, job):
    launcher = 'RANK=1 "$@" >/dev/null <&0 & RANK=0 "$@"'
    source = "\n    if os.fork() == 0: os._exit(len(sys.stdin.read()))" + STALLING
    process = job(source, "bash", "-c", launcher, "bash")
    until(lambda: subprocess.getoutput(f"pgrep -cf '{Path.cwd()}/[t]rain.py'") == "5")
    diagnosis = attached(gpuscope, process, "2s")
    process.stdin.close()
    assert [x["rank"] for x in diagnosis["devices"]] == [0, 1]
    assert not any("outside" in x for x in diagnosis["warnings"])


def test_a_job_that_hung_before_the_attachment_is_a_hang_and_no_unused_gpu(gpuscope, job):
    source = """
        import queue
        start_event_thread()
        def train():
            launch(b"work", 100)
            print("ready", flush=True)
            queue.Queue().get()  # guilty
        train()
        """
    diagnosis = attached(gpuscope, job(source), "3s", env={"GPUSCOPE_HANG_DIVISOR": "5"})
    assert found(diagnosis) == ["hang"]
    assert blamed(diagnosis["findings"][0]) == guilty()


# In a container, NVML lists other ids than the processes have, or none.
@pytest.mark.parametrize("uses_memory", [False, True])
def test_the_cards_sensors_tell_a_stuck_kernel_from_a_long_one(gpuscope, job, uses_memory):
    source = """
        import ctypes, functools, types
        start_event_thread()
        libc, lock = ctypes.CDLL(None), ctypes.byref(ctypes.c_int())
        libc.pthread_spin_init(lock, 0), libc.pthread_spin_lock(lock)
        loss = types.SimpleNamespace(item=functools.partial(libc.pthread_spin_lock, lock))
        def train():
            print("ready", flush=True)
            loss.item()  # guilty
        train()
        """
    write("users", "busy 100\n")
    nvml = {**fake_libraries("traced", "nvml", cuda_version=None), "FAKE_CARD_USERS": "users"}
    nvml |= {"GPUSCOPE_HANG_DIVISOR": "20"} | ({} if uses_memory else {"FAKE_GPM_FAILS": "support"})
    findings = attached(gpuscope, job(source), "4s", env=nvml)["findings"]
    assert [(x["cause"], blamed(x)) for x in findings] == [("hang", guilty())] * (not uses_memory)


def test_the_lock_that_keeps_recorders_going_is_one_that_nfs_grants(gpuscope, job):
    with start_attaching(gpuscope, job(STALLING)) as attaching:
        until(has_kernels)
        texts = [
            subprocess.getoutput(f"cat {x}")
            for x in Path(f"/proc/{attaching.pid}/fdinfo").iterdir()
        ]
        attaching.kill()
    flags = [int(x.split("flags:")[1].split()[0], 8) for x in texts if "FLOCK" in x]
    assert flags
    assert all(x & os.O_ACCMODE != os.O_RDONLY for x in flags)


def test_a_parent_that_has_only_started_cuda_is_no_stalled_rank(gpuscope, job):
    source = """
        import subprocess
        start_event_thread()
        if len(sys.argv) == 1:
            sys.exit(subprocess.run([sys.executable, __file__, "child"]).returncode)
        threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()
        print("ready", flush=True)
        while True:
            launch(b"work", 5000)
            wait()
        """
    diagnosis = attached(gpuscope, job(source), "2s", env={"GPUSCOPE_HANG_DIVISOR": "5"})
    assert not any("finished no work" in x for x in diagnosis["warnings"])
    assert "hang" not in found(diagnosis)


def test_a_window_with_no_work_is_no_verdict_on_the_program(gpuscope, job):
    source = "start_event_thread()\nprint('ready', flush=True)\nsys.stdin.read()"
    diagnosis = attached(gpuscope, job(source), "500ms")
    assert found(diagnosis) == []
    assert "no new work while it was recorded" in diagnosis["limitation"]["reason"]


def test_ctrl_c_ends_the_window_and_reports(gpuscope, job):
    process = job(STALLING)
    with start_attaching(gpuscope, process) as attaching:
        until(has_kernels)
        attaching.send_signal(signal.SIGINT)
    assert attaching.returncode == 0
    assert blamed(report()["findings"][0]) == guilty()
    assert process.poll() is None


def test_whenever_gpuscope_is_killed_the_job_goes_on_and_the_recording_ends(gpuscope, job):
    process = job(STEADY)
    threads, delays = threads_of(process), random.Random(1)
    for _ in range(25):
        with start_attaching(gpuscope, process) as attaching:
            time.sleep(delays.uniform(0, 0.06))
            attaching.kill()
    until(lambda: threads_of(process) == threads)
    with start_attaching(gpuscope, process) as attaching:
        until(lambda: threads_of(process) > threads)
        attaching.kill()
    until(lambda: threads_of(process) == threads)
    output, _ = process.communicate()
    assert (process.returncode, output.split()[0]) == (0, "[]")


def test_many_attachments_leave_no_thread_and_no_memory_behind(gpuscope, job):
    def resident_kib():
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0])

    process = job(STEADY)
    sizes_kib = []
    for _ in range(12):
        assert attached(gpuscope, process, "200ms")["devices"][0]["kernels"] > 0
        sizes_kib.append(resident_kib())
    assert sizes_kib[-1] - sizes_kib[3] < 1024
    status, output = ended(process)
    assert (status, output.split()[0]) == (0, "[]")
    assert int(output.split()[1]) > 0


def test_a_process_that_cannot_have_the_recorder_is_seen_from_outside(gpuscope, job):
    unshare = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-current-user"])]
    if subprocess.run([*unshare, "true"], check=False, capture_output=True).returncode != 0:
        pytest.skip("this machine allows no mount namespace")
    process = job(STALLING, *unshare)
    write("users", f"busy 15\ncompute {process.pid} 1000\n")
    nvml = {**fake_libraries("traced", "nvml", cuda_version=None), "FAKE_CARD_USERS": "users"}
    diagnosis = attached(gpuscope, process, env=nvml)
    (finding,) = diagnosis["findings"]
    assert (finding["cause"], blamed(finding), finding["speedup"]) == ("host-stall", guilty(), None)
    assert any("lives in a container; run gpuscope within" in x for x in diagnosis["warnings"])
    assert "With no recorder" in finding["caveat"]
    # Nothing then shows what the GPU did, which is not to say that it did nothing.
    unsensed = attached(gpuscope, process, "500ms")
    assert unsensed["limitation"]["reason"] == "The GPU's work could not be recorded"


def test_a_job_that_has_a_profiler_is_told_so_and_keeps_it(gpuscope, job):
    diagnosis = attached(gpuscope, job(STALLING, env={"FAKE_CUPTI_TAKEN": "1"}), "500ms")
    assert "gpu-unused" not in found(diagnosis)
    assert any("profiler" in x for x in diagnosis["warnings"])

    process = job(STALLING, gpuscope.path, "profile", "--out", "first", "--")
    diagnosis = attached(gpuscope, process, "500ms")
    assert "gpu-unused" not in found(diagnosis)
    assert any("recording this process already" in x for x in diagnosis["warnings"])
    process.communicate()
    assert blamed(report("first")["findings"][0]) == guilty()


def test_what_cannot_be_attached_to_gets_one_sentence_and_no_folder(gpuscope, start):
    sleeper = start("sleep", "1000")
    assert "nor any of its children has started CUDA" in refusal(attach(gpuscope, sleeper.pid))
    assert "cannot go with --stop" in refusal(attach(gpuscope, sleeper.pid, "--stop"))
    assert "cannot go with a command" in refusal(attach(gpuscope, sleeper.pid, "--", "true"))
    sleeper.kill()
    sleeper.wait()
    assert "has ended" in refusal(attach(gpuscope, sleeper.pid))
    assert not Path("out").exists()


def test_another_users_process_is_refused(gpuscope, start):
    if os.geteuid() != 0 or not shutil.which("setpriv"):
        pytest.skip("it takes root and setpriv to be two users")
    theirs = start("sleep", "1000", user=65534)
    words = ["setpriv", "--bounding-set=-sys_ptrace", gpuscope.path, "profile", "--pid"]
    done = subprocess.run([*words, str(theirs.pid)], capture_output=True, text=True, check=False)
    assert "is another user's" in refusal(done)


# The second has a longer queue than one wait for the GPU allows.
@pytest.mark.parametrize("queued", [1, 100])
@pytest.mark.parametrize("kernel", ["work", "ncclDevKernel_AllReduce"])
def test_tracing_never_ends_while_a_graph_is_in_flight(gpuscope, job, queued, kernel):
    process = job(f"""
    start_event_thread()
    done = threading.Event()
    threading.Thread(target=lambda: (sys.stdin.read(), done.set())).start()
    print("ready", flush=True)
    while not done.is_set():
        for _ in range({queued}):
            launch_graph(5, 1000)
            launch(b"{kernel}", 5)
        wait()
    for _ in range(30):
        launch_graph(1, 10)
    print("traced:", held())
    """)
    for _ in range(2):
        assert attached(gpuscope, process, "700ms")["kernels"]
    time.sleep(1)
    assert process.communicate() == ("traced: 0\n", "")


def test_the_thread_that_launches_graphs_is_the_one_to_end_the_tracing(gpuscope, job):
    process = job("""
    start_event_thread()
    def help():
        while not tracing_ended_by():
            launch(b"copy", 1)
            time.sleep(0.001)
    threading.Thread(target=help).start()
    print("ready", flush=True)
    times_s = [time.monotonic()] * 2
    while not tracing_ended_by():
        launch_graph(1, 10)
        time.sleep(0.2)
        times_s.append(time.monotonic())
    has_paused = any(y - x >= 1 for x, y in zip(times_s, times_s[2:]))
    sys.stdin.read()
    print(tracing_ended_by() == os.getpid() or has_paused)
    """)
    assert attached(gpuscope, process, "700ms")["kernels"]
    assert ended(process) == (0, "True\n")


# It makes no call once it has launched a graph under the first attachment.
IDLE_AFTER_A_GRAPH = """
    start_event_thread()
    print("ready", flush=True)
    while not held():
        time.sleep(0.01)
    launch(b"work", 10)
    launch_graph_in_second_context({length_us})
    sys.stdin.read()
    """


def test_a_graph_that_outlasts_two_attachments_is_left_to_end(gpuscope, job):
    source = """
    destroy_second_context()
    launch(b"work", 10)
    print(held())
    """
    process = job(IDLE_AFTER_A_GRAPH.format(length_us=600_000_000) + source)
    for _ in range(2):
        warnings = attached(gpuscope, process, "500ms")["warnings"]
        assert not any("already" in x for x in warnings)
    assert ended(process) == (0, "0\n")


def test_an_attachment_that_has_yet_to_leave_gives_way_to_pytorchs_profiler(gpuscope, job):
    source = """
    while not hasattr(torch.autograd.profiler._enable_profiler, "__wrapped__"):
        time.sleep(0.01)
    with torch.autograd.profiler.profile():
        print(detachments(), held())
    """
    idle = IDLE_AFTER_A_GRAPH.format(length_us=10)
    process = job("\n    import torch; signal.alarm(60)" + idle + source, env=WITH_PYTORCH)
    assert attach(gpuscope, process.pid, "--duration", "500ms", "--no-shapes").returncode == 0
    assert ended(process) == (0, "1 0\n")
