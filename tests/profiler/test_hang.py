"""Hangs, on the terminal while they last and in the report after the program is ended."""

import os
import signal
import threading
from pathlib import Path

import pytest
from harness import BUILD, CAPTURES, fake_libraries, until, write, x86_only
from profiled import await_file, blamed, guilty, report, script, start_profile

# A second of the judgement lasts 0.2 s, so a hang is announced after 2 s.
HASTY = {"GPUSCOPE_HANG_DIVISOR": "5"}
LONGER_THAN_A_HANG_S = 3.2
STEPS = """
    import queue, socket, subprocess
    def step():
        launch(b"work", 2000)
        wait()
    def train(body):
        for _ in range(40):
            step()
        body()
"""


class Profiled:
    """A running `gpuscope profile`, whose standard error is read as it comes."""

    def __init__(self, gpuscope, command, env=None):
        self.process = start_profile(gpuscope, command, env={**HASTY, **(env or {})})
        self.errors = ""
        self.reader = threading.Thread(target=self.read)
        self.reader.start()

    def read(self):
        for line in self.process.stderr:
            self.errors += line

    def await_notice(self):
        until(lambda: "It is left running" in self.errors)
        assert self.process.poll() is None
        return self.errors

    def end(self, by=None):
        if by:
            os.killpg(self.process.pid, by)
        self.process.wait(timeout=100)
        self.reader.join()


@pytest.fixture
def start(gpuscope):
    started = []

    def start(source, env=None):
        command = source if isinstance(source, list) else script(STEPS + source)
        started.append(Profiled(gpuscope, command, env))
        return started[-1]

    yield start
    for one in started:
        if one.reader.is_alive():
            os.killpg(one.process.pid, signal.SIGKILL)
        one.end()
        one.process.communicate()


def hang_of(run, by=signal.SIGTERM):
    notice = run.await_notice()
    run.end(by)
    finding = report()["findings"][0]
    assert finding["cause"] == "hang"
    assert "has gone on" not in run.errors
    assert "seems to hang at {}:{}".format(*guilty()) in notice
    assert blamed(finding) == guilty()
    return finding


PRODUCER_ENDS = """
    batches = queue.Queue(2)
    def prefetch():
        for _ in range(100):
            batches.put(0)
    def watch():
        while True:
            time.sleep(0.3)
    threading.Thread(target=prefetch, daemon=True).start()
    threading.Thread(target=watch, daemon=True).start()
    def train():
        while True:
            batches.get()  # guilty
            step()
    train()
"""


def test_a_queue_whose_producer_has_ended(start):
    run = start(PRODUCER_ENDS)
    finding = hang_of(run, signal.SIGINT)
    assert "waits for an item of a queue (queue.get)" in finding["evidence"]
    assert "(prefetch) has ended" in finding["evidence"]
    assert "(watch) sleeps at train.py" in finding["evidence"]
    assert finding["fix"].startswith("The thread that ran prefetch has ended")
    assert "before the hang" in run.errors
    diagnosis = report()
    steady = diagnosis["steady"]
    assert steady["capture_s"] - steady["to_s"] < 1.5
    assert diagnosis["step"]["count"] > 80


def test_the_recording_has_it_after_gpuscope_is_killed(gpuscope, start):
    run = start(PRODUCER_ENDS)
    run.await_notice()
    run.end(signal.SIGKILL)
    finding = gpuscope.analyze("out")["findings"][0]
    assert (finding["cause"], blamed(finding)) == ("hang", guilty())


def test_a_run_that_hangs_passes_no_gate(gpuscope, start):
    run = start("\n    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))" + PRODUCER_ENDS)
    hang_of(run)
    result = gpuscope.run("compare", "out", "out", "--min-speedup", "0.1")
    assert result.returncode == 2
    assert "ends in a hang" in result.stderr
    (row,) = [line for line in result.stdout.splitlines() if line.startswith("hang ")]
    assert "ms" not in row


def test_two_locks_between_bursts_and_a_handler_that_exits_with_0(start):
    source = """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    first_lock, second_lock = threading.Lock(), threading.Lock()
    def other():
        with second_lock:
            with first_lock:
                pass
    def deadlock():
        while detachments() == 0:
            step()
        with first_lock:
            threading.Thread(target=other, daemon=True).start()
            while not second_lock.locked():
                time.sleep(0.01)
            with second_lock:  # guilty
                pass
    train(deadlock)
    """
    finding = hang_of(start(source, {"GPUSCOPE_BURST_DIVISOR": "500"}))
    assert finding["fix"].startswith("Take the locks in the same order here and at train.py:")


def test_a_kernel_that_does_not_end(start):
    source = """
    def spin():
        launch(b"spin", 1_000_000_000); wait()  # guilty
    train(spin)
    """
    run = start(source)
    run.await_notice()
    finding = hang_of(run)
    assert finding["evidence"].startswith("The GPU has been in one kernel for")
    assert "CUDA_LAUNCH_BLOCKING=1" in finding["fix"]


def test_a_kernel_between_bursts_is_found_by_the_sensors(start):
    source = """
    while detachments() == 0:
        launch(b"work", 1)
        wait()
    open("users", "w").write("busy 100")
    launch(b"spin", 1_000_000_000)
    while not query(None): pass  # guilty
    """
    write("users", "busy 0")
    sensors = {**fake_libraries("traced", "nvml", cuda_version=None), "FAKE_CARD_USERS": "users"}
    assert (
        "card's sensors"
        in hang_of(start(source, {**sensors, "FAKE_GPM_FAILS": "support"}))["caveat"]
    )


def test_a_recording_of_an_earlier_release(gpuscope):
    """On an H200, as far as 21 s into a kernel that sleeps."""
    finding = gpuscope.analyze(CAPTURES / "whiten_sensor_features.v1.gpuscope.gz")["findings"][0]
    assert (finding["cause"], finding["where"]["line"]) == ("hang", 41)
    assert finding["evidence"].startswith("The GPU has been in one kernel for 21")


def test_a_loop_that_does_not_end(start):
    source = """
    import random
    def draw(seen):
        item = random.randrange(4)
        while item in seen:  # guilty
            item = random.randrange(4)
    for at in range(200):
        time.sleep(0.003)
        draw(range(4 if at == 150 else 1))
        step()
    """
    assert "goes round the loop" in hang_of(start(source))["evidence"]


def test_a_loaders_worker_that_is_stuck(start):
    write(
        "site-packages/loader/dataloader.py",
        "import multiprocessing\n"
        "def batches(read):\n"
        "    ready = multiprocessing.get_context('fork').Queue()\n"
        "    work = lambda: [ready.put(read(at)) for at in range(99)]\n"
        "    multiprocessing.get_context('fork').Process(target=work).start()\n"
        "    while True:\n"
        "        yield ready.get()\n",
    )
    source = """
    sys.path.insert(0, "site-packages")
    from loader.dataloader import batches
    lock = threading.Lock()
    lock.acquire()
    def read(at):
        if at == 50:
            lock.acquire()  # guilty
    for _ in batches(read):
        step()
    """
    finding = hang_of(start(source))
    assert finding["place"].startswith("in the loader's worker")
    assert "num_workers=0" in finding["fix"]


COLLECTIVES = "import threading\ndef all_reduce():\n    threading.Event().wait()\n"
RANKS = """
    sys.path.insert(0, "site-packages")
    from torch.distributed.distributed_c10d import all_reduce
    def poll():
        while not os.path.exists("never"):
            time.sleep(0.5)  # guilty
    def reduce():
        all_reduce()
    train(poll if os.environ["RANK"] == "1" else reduce)
"""


def test_the_rank_that_has_not_arrived(start):
    write("site-packages/torch/distributed/distributed_c10d.py", COLLECTIVES)
    ranks = 'for rank in 2 1 0; do RANK=$rank WORLD_SIZE=3 "$@" & done; wait'
    finding = hang_of(start(["sh", "-c", ranks, "sh", *script(STEPS + RANKS)]))
    assert "Ranks 0 and 2 wait in a collective, at which rank 1 has not" in finding["evidence"]
    assert finding["place"] == "in rank 1"


@x86_only
def test_a_native_program(start):
    run = start([str(BUILD / "tests/native_hang")])
    assert "waits for a lock (pthread_mutex_lock)" in run.await_notice()
    run.end(signal.SIGTERM)
    finding = report()["findings"][0]
    source = Path(__file__).parents[1] / "programs/native_hang.cpp"
    assert (finding["cause"], finding["where"]["line"]) == ("hang", guilty(source)[1])


def test_a_program_that_goes_on_after_all(start):
    source = """
    def stall():
        while not os.path.exists("go"):
            time.sleep(0.05)
    train(stall)
    while not os.path.exists("stop"):
        step()
    """
    run = start(source)
    run.await_notice()
    write("go", "")
    until(lambda: "has gone on after" in run.errors)
    write("stop", "")
    run.end()
    assert "hang" not in [finding["cause"] for finding in report()["findings"]]


def test_a_failure_after_a_short_wait_is_no_hang(start):
    source = """
    def upload():
        reader, writer = os.pipe()
        if os.fork() == 0:
            time.sleep(1.5)
            os._exit(0)
        os.close(writer)
        os.read(reader, 1)
    train(upload)
    sys.exit(1)
    """
    run = start(source)
    run.end()
    is_reported = "hang" in [finding["cause"] for finding in report()["findings"]]
    # On a crowded machine the wait may have grown into a long one.
    assert not is_reported or "seems to hang" in run.errors


def test_a_time_out_of_its_own(start):
    source = """
    def fetch():
        queue.Queue().get(timeout=4)  # guilty
    train(fetch)
    """
    start(source).end()
    finding = report()["findings"][0]
    assert (finding["cause"], blamed(finding)) == ("hang", guilty())


def test_a_sleep_between_two_phases_is_no_hang(start):
    source = """
    def cool_down():
        time.sleep(4)
        open("paused", "w").close()
    train(cool_down)
    """
    run = start(source, {"GPUSCOPE_HANG_DIVISOR": "20"})
    run.end()
    assert os.path.exists("paused")
    assert "seems to hang" not in run.errors


PAUSES = {
    "server": """
    listener = socket.socket(socket.AF_UNIX)
    listener.bind("socket")
    listener.listen()
    for _ in range(40):
        step()
    paused()
    listener.accept()
    """,
    "server after training": """
    listener = socket.socket(socket.AF_UNIX)
    listener.bind("socket")
    listener.listen()
    def listen():
        paused()
        listener.accept()
    train(listen)
    """,
    "server on a queue": """
    for _ in range(40):
        step()
    paused()
    while True:
        try:
            queue.Queue().get(True, 0.05)
        except queue.Empty:
            continue
    """,
    "work of a shell that sleeps": "\n    train(paused)\n    os.system('sleep 60')\n",
    "prompt": "\n    train(paused)\n    answer = input()\n",
    "debugger": "\n    train(paused)\n    import pdb; pdb.set_trace()\n    step()\n",
    "start-up": "\n    paused()\n    queue.Queue().get()\n",
    "work on the CPU": """
    def evaluate():
        paused()
        error = 1
        while error > 0:
            error = sum(range(1000))
    train(evaluate)
    """,
    "work in a child": """
    def convert():
        paused()
        subprocess.run([sys.executable, "-c", "while True: pass"])
    train(convert)
    """,
    "work in episodes": """
    train(paused)
    for episode in iter(int, 1):
        left = 100_000
        while left:
            sum(range(100))
            left = left - 1
    """,
    "work of a slow download": """
    import http.client
    near, far = socket.socketpair()
    if os.fork() == 0:
        far.send(b"HTTP/1.0 200 OK\\r\\n\\r\\n")
        while far.send(b"x" * 1000):
            time.sleep(0.05)
    far.close()
    response = http.client.HTTPResponse(near)
    response.begin()
    for _ in range(40):
        step()
    paused()
    response.read()
    """,
    "work of a thread that saves": """
    from concurrent.futures import ThreadPoolExecutor
    def save_checkpoint():
        paused()
        os.read(os.pipe()[0], 1)
    train(lambda: ThreadPoolExecutor().submit(save_checkpoint).result())
    """,
    "work in an event loop": """
    import asyncio
    def rollouts():
        paused()
        asyncio.run(asyncio.sleep(1000))
    train(rollouts)
    """,
    "suspended": """
    def stop():
        paused()
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGSTOP)).start()
        queue.Queue().get()
    train(stop)
    """,
}


@pytest.mark.parametrize("pause", PAUSES)
def test_no_hang(start, pause):
    run = start("\n    def paused(): open('paused', 'w').close()" + PAUSES[pause])
    await_file("paused")
    threading.Event().wait(LONGER_THAN_A_HANG_S)
    os.killpg(run.process.pid, signal.SIGTERM)
    run.end(signal.SIGCONT)
    assert "seems to hang" not in run.errors
    assert "hang" not in [finding["cause"] for finding in report()["findings"]]
    is_in_doubt = any("rather than a hang" in warning for warning in report()["warnings"])
    assert is_in_doubt == pause.startswith("work")
