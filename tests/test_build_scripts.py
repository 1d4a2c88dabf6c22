"""What `make` fetches and builds for on each processor, with fakes of the tools that it calls."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, write

INSTALLER = """
echo "$CONDA_SUBDIR $*" >>installed
mkdir -p "$5"
"""
NVCC = """
case $1 in
  --version) echo "release {major}.9," ;;
  --list-gpu-code) echo sm_90; echo sm_120 ;;
esac
"""


@pytest.fixture
def script():
    shutil.copytree(ROOT / "scripts", "scripts")
    shutil.copy(ROOT / "dependencies.txt", ".")

    def run(machine, *command, cuda=13):
        uname = f'[ "$1" = -m ] || printf "Linux "; echo {machine}'
        fakes = {"bin/uname": uname, "bin/micromamba": INSTALLER, "bin/nvidia-smi": "exit 1"}
        fakes["bin/nvcc"] = NVCC.format(major=cuda)
        for name, body in fakes.items():
            write(name, f"#!/bin/sh\n{body}\n").chmod(0o755)
        env = {"PATH": f"{Path('bin').resolve()}:{os.defpath}", "CUDA": str(cuda)}
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize(
    ("machine", "own", "other"),
    [("aarch64", "linux-aarch64", "linux-64"), ("x86_64", "linux-64", "linux-aarch64")],
)
def test_each_processor_gets_its_own_packages(script, machine, own, other):
    for group in ("build", "cupti", "python", "page", "test", "fuzz", "cuda13", "cudnn13"):
        assert script(machine, "scripts/install-deps", group).returncode == 0
    installed = Path("installed").read_text()
    assert f" sysroot_{own}=" in installed
    assert f" cuda-cudart-dev_{own}=" in installed
    assert other not in installed
    assert "@" not in installed


def test_the_cross_build_asks_for_arms_packages(script):
    assert script("x86_64", "scripts/install-deps", "arm").returncode == 0
    assert Path("installed").read_text().startswith("linux-aarch64 create")


def test_another_processor_is_refused_by_name(script):
    done = script("ppc64le", "scripts/install-deps", "build")
    assert done.returncode == 2
    assert "ppc64le" in done.stderr
    assert not Path("installed").exists()


@pytest.mark.parametrize(
    ("machine", "cuda", "jetsons"),
    [("aarch64", 13, {"87-real", "110-real"}), ("aarch64", 12, {"87-real"}), ("x86_64", 13, set())],
)
def test_a_release_for_arm_has_code_for_jetsons(script, machine, cuda, jetsons):
    write("scripts/install-deps", "#!/bin/sh\n")
    done = script(machine, "scripts/find-cuda", "release", cuda=cuda)
    architectures = set(done.stdout.splitlines()[1].split(";"))
    assert architectures & {"87-real", "110-real"} == jetsons
    assert {"90-real", "100-real"} <= architectures
