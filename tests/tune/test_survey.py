"""What a first run sees of a script, on the fake PyTorch."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from harness import ROOT, write
from profiled import FAKE_DRIVER

START = """\
import torch
model = torch.nn.Module()
def learn(output):
    torch.Tensor([sum(output.values)]).backward()
"""


def first_run(source, imports=""):
    settings = {"folder": ".", "marker": None, "perturbation": 0, "variables": []}
    folders = (ROOT / "src/tune/python", ROOT / "tests/fakes/tunable", FAKE_DRIVER["PYTHONPATH"])
    env = {
        **os.environ,
        **FAKE_DRIVER,
        "PYTHONPATH": ":".join(map(str, folders)),
        "PYTHONDONTWRITEBYTECODE": "1",
        "TORCHINDUCTOR_CACHE_DIR": "inductor",
        "GPUSCOPE_TRIAL": json.dumps(
            {**settings, "least_s": 100, "first_step": 0, "least_steps": 0}
        ),
    }
    script = write("train.py", imports + START + textwrap.dedent(source))
    subprocess.run([sys.executable, script], env=env, check=True, capture_output=True)
    report = json.loads(Path("ended.json").read_text())
    assert report["faults"] == []
    return report


def install(files):
    for name, source in files.items():
        write(f"site-packages/{name}", textwrap.dedent(source))
    return 'import sys\nsys.path.append("site-packages")\n'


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
    imports = install(
        {"library.py": "def prepare(loader):\n  return type(loader)(loader.dataset)\n"}
    )
    source = """
        from library import prepare
        loader = torch.utils.data.DataLoader([torch.Tensor([x] * 8) for x in range(20)])
        for batch in prepare(loader):
            learn(model(batch))
        """
    report = first_run(source, imports)
    (loader,) = report["survey"]["loaders"]
    assert "DataLoader(" in Path("train.py").read_text().splitlines()[loader["site"]["line"] - 1]
    assert [x[0] for x in report["results"]["batches"]] == [0, 1, 2, 3, 4]


LOOP = "for _ in range(20):\n  learn(model(torch.rand(8)))\n"


def test_a_library_that_first_imports_pytorch_is_hooked_all_the_same():
    arguments = """
        import dataclasses
        import torch

        @dataclasses.dataclass
        class TrainingArguments:
            push_to_hub: bool

            def __post_init__(self):
                pass
        """
    imports = install({"transformers/training_args.py": arguments})
    imports += "from transformers.training_args import TrainingArguments\n"
    report = first_run(f"assert not TrainingArguments(True).push_to_hub\n{LOOP}", imports)
    assert report["survey"]["library"]["name"] == "trainer"


def test_of_two_trainers_the_one_that_fits_counts_also_where_hydra_makes_it():
    trainer = """
        class Trainer:
            def __init__(self, max_steps=-1, **_):
                self.max_steps = max_steps

            fit = predict = test = validate = lambda self: None
        """
    hydra = """
        def _call_target(target, options): return target(**options)
        def instantiate_node(target, options): return _call_target(target, options)
        def instantiate(target, **options): return instantiate_node(target, options)
        """
    imports = install({"pytorch_lightning/trainer/trainer.py": trainer, "hydra.py": hydra})
    imports += "import hydra\nfrom pytorch_lightning.trainer.trainer import Trainer\n"
    source = "first = Trainer()\nsecond = hydra.instantiate(Trainer, max_steps=7, benchmark=True)\n"
    survey = first_run(f"{source}second.fit()\nTrainer().test()\n{LOOP}", imports)["survey"]
    library = survey["library"]
    assert (library["switches"], library["site"]["through"]) == ({"benchmark": True}, [])
    assert survey["planned_steps"] == 7


@pytest.mark.parametrize(
    ("collate", "fields", "variables"),
    [
        ("Masker()", ["keep"], []),
        ("functools.partial(crop, masker=Masker())", ["keep"], ["size"]),
        ("lambda rows: rows[:size]", [], ["size"]),
    ],
)
def test_what_a_collate_function_depends_on_is_noted(collate, fields, variables):
    report = first_run(f"""
        import functools
        size = 2
        class Masker:
            def __init__(self):
                self.keep = size
        def crop(rows, masker):
            return rows[:size]
        items = [torch.Tensor([x] * 8) for x in range(20)]
        for batch in torch.utils.data.DataLoader(items, collate_fn={collate}):
            learn(model(batch))
        """)
    (loader,) = report["survey"]["loaders"]
    assert (loader["fields"], loader["variables"]) == (fields, variables)
