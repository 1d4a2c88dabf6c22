"""What a first run sees of a script, on the fake PyTorch."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from harness import ROOT, write
from profiled import FAKE_DRIVER

START = """\
import torch
model = torch.nn.Module()
def learn(output):
    torch.Tensor([sum(output.values)]).backward()
"""


def first_run(source):
    settings = {"folder": ".", "marker": None, "perturbation": 0, "variables": []}
    folders = (ROOT / "src/tune/python", ROOT / "tests/fakes/tunable", FAKE_DRIVER["PYTHONPATH"])
    env = {
        **os.environ,
        **FAKE_DRIVER,
        "PYTHONPATH": ":".join(map(str, folders)),
        "PYTHONDONTWRITEBYTECODE": "1",
        "TORCHINDUCTOR_CACHE_DIR": "inductor",
        "GPUSCOPE_TRIAL": json.dumps({**settings, "least_s": 100, "least_steps": 0}),
    }
    script = write("train.py", START + textwrap.dedent(source))
    subprocess.run([sys.executable, script], env=env, check=True, capture_output=True)
    report = json.loads(Path("ended.json").read_text())
    assert report["faults"] == []
    return report


def test_modules_with_no_hash_or_parameters_of_their_own_are_unharmed():
    report = first_run("""
        class Unhashable(torch.nn.Module):
            __hash__ = None
        class Listing(torch.nn.Module):
            def parameters(self):
                return [self.weight]
        first, second = Unhashable(), Listing()
        for _ in range(20):
            learn(second(first(torch.rand(8))))
        """)
    (model,) = report["survey"]["models"]
    assert [x["holder"] for x in model["names"]] == ["second"]


def test_training_is_seen_after_a_long_evaluation():
    report = first_run("""
        for step in range(120):
            torch.fake.has_grad = step >= 100
            output = model(torch.rand(8))
            if torch.fake.has_grad:
                learn(output)
        """)
    assert [x["kind"] for x in report["survey"]["calls"][-2:]] == ["forward", "backward"]
    assert report["survey"]["calls"][-2]["has_grad"]


def test_a_layer_called_once_or_within_backward_is_no_model():
    report = first_run("""
        probed, checkpointed = torch.nn.Module(), torch.nn.Module()
        probed(torch.rand(8))
        for _ in range(20):
            learn(model(torch.rand(8)))
            torch.fake.task = 0
            checkpointed(torch.rand(8))
            torch.fake.task = -1
        """)
    (model,) = report["survey"]["models"]
    assert [x["holder"] for x in model["names"]] == ["model"]
    assert len({str(x["stack"]) for x in report["survey"]["calls"]}) == 2


def test_outputs_that_outlive_their_step_are_noticed():
    loop = "kept = []\nfor _ in range(20):\n  output = model(torch.rand(8))\n  kept.append({})\n"
    assert first_run(loop.format("output"))["survey"]["keeps_outputs"]
    assert not first_run(loop.format("output.values"))["survey"]["keeps_outputs"]


def test_a_loader_that_a_library_makes_again_is_still_the_scripts_and_is_sampled():
    write(
        "site-packages/library.py", "def prepare(loader):\n  return type(loader)(loader.dataset)\n"
    )
    report = first_run("""
        import sys
        sys.path.append("site-packages")
        from library import prepare
        loader = torch.utils.data.DataLoader([torch.Tensor([x] * 8) for x in range(20)])
        for batch in prepare(loader):
            learn(model(batch))
        """)
    (loader,) = report["survey"]["loaders"]
    assert "DataLoader(" in Path("train.py").read_text().splitlines()[loader["site"]["line"] - 1]
    assert [x[0] for x in report["results"]["batches"]] == [0, 1, 2, 3, 4]
