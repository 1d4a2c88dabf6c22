import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, Program, save
from stacks import HELPERS, PROBE
from timed import Python

READING_FILES = (
    *(
        "analysis/",
        "render/",
        "test_layers.py",
        "test_build_scripts.py",
        "cli/test_stored_formats.py",
    ),
    *(
        f"bench/test_{name}.py"
        for name in ("compare", "fleet", "health", "health_cards", "saved_runs")
    ),
)


IS_EMULATED = "GPUSCOPE_EMULATED" in os.environ


def why_not_emulated(name):
    """Why `make test-arm` skips this test, if it does."""
    if name.startswith(("profiler/", "tune/")):
        return "qemu-user cannot trace a process or read its memory"
    if name.startswith("analysis/test_limits.py"):
        return "a cap on memory would count the emulator's"
    if "says_so_first_and_misses[os.abort" in name:
        return "the emulator prints a line of its own"
    if name.startswith(("bench/", "base/")) and not name.startswith(READING_FILES):
        return "whole benchmarks are too slow under an emulator"
    if name.startswith(("cli/test_installation.py", "timer/test_measure.py::test_the_example")):
        return "a cross-compiled build is not installed"
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        name = f"{item.path.relative_to(ROOT / 'tests').as_posix()}::{item.name}"
        if name.startswith(READING_FILES):
            item.add_marker("reads_files")
        if IS_EMULATED and (reason := why_not_emulated(name)):
            item.add_marker(pytest.mark.skip(reason))


@pytest.fixture(autouse=True, scope="session")
def _with_a_python_that_can_load_the_build():
    if IS_EMULATED:
        sys.executable = os.environ["QEMU_LD_PREFIX"] + "/usr/bin/python3"


@pytest.fixture(scope="session")
def installation(tmp_path_factory):
    """gpuscope as users get it: installed, then moved. GPUSCOPE_PREFIX names a ready one."""
    if ready := os.environ.get("GPUSCOPE_PREFIX"):
        return Path(ready).resolve()
    folder = tmp_path_factory.mktemp("installation")
    cmake = ROOT / ".deps/build/bin/cmake"
    subprocess.run([cmake, "--install", BUILD, "--prefix", folder / "first"], check=True)
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="session")
def gpuscope(installation):
    return Program(installation)


@pytest.fixture(scope="session")
def python(installation):
    return Python(installation)


@pytest.fixture(scope="session")
def gpu(gpuscope):
    info = json.loads(gpuscope.run("info", "--json").stdout)
    if info["devices"][0]["device"] == "cpu":
        reason = info["missing"][0]["remedy"]
        # A backend that is broken is no excuse.
        signs = ("no NVIDIA driver", "stub", "no CUDA backend", "no CUDA-capable device")
        assert any(sign in reason for sign in signs), reason
        pytest.skip(f"no GPU: {reason}")
    return info["devices"][0]


@pytest.fixture
def with_backends(installation, tmp_path):
    """Makes an installation whose only CUDA backends are fake ones, of the given versions."""

    def make(*majors):
        prefix = tmp_path / "prefix"
        shutil.copytree(
            installation, prefix, symlinks=True, ignore=shutil.ignore_patterns("*cuda*")
        )
        for major in majors:
            shutil.copy(
                BUILD / "tests/fakes/backend/libgpuscope-cuda99.so",
                prefix / f"lib/gpuscope/libgpuscope-cuda{major}.so",
            )
        return Program(prefix)

    return make


@pytest.fixture
def start():
    """Starts programs, with pipes to talk to them, and kills them after the test."""
    with contextlib.ExitStack() as stack:

        def launch(*command, **options):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            child = stack.enter_context(subprocess.Popen(command, **pipes, **options))
            stack.callback(child.kill)
            return child

        yield launch


@pytest.fixture
def native(start):
    """Starts tests/profiler/stacks/native.cpp in one of its modes, and waits until it is ready."""

    def launch(mode, program=HELPERS / "native_O2", **options):
        child = start(program, mode, PROBE, **options)
        assert child.stdout.readline() == "ready\n"
        return child

    return launch


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def _without_a_desktop():
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SSH_CONNECTION", "CI"):
        os.environ.pop(name, None)


@pytest.fixture(autouse=True, scope="session")
def _with_ctrl_c():
    """A script's background job ignores it, and the programs under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def _with_a_state_of_its_own(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def browser():
    path = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not path:
        pytest.skip("no Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails if that asks for anything or makes the browser complain."""
    noise = []

    def open_page(file, address="", **options):
        page = browser.new_page(**options)
        own = Path(file).resolve().as_uri()
        page.on("request", lambda request: request.url == own or noise.append(request.url))
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", lambda error: noise.append(error.stack))
        page.goto(own + address)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert noise == []


@pytest.fixture
def show(gpuscope, visit):
    """The page of a saved report."""

    def render(report, **options):
        done = gpuscope.run("report", save(report))
        assert done.returncode == 0, done.stderr
        return visit("run.html", **options)

    return render
