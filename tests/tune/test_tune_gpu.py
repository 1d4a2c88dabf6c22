"""On a card, with the real PyTorch. benchmarks/tuned/ scores what it gains."""

from pathlib import Path

import pytest
from harness import write
from profiled import program, python_with
from tuned import processes_of, trial, tuned

pytestmark = pytest.mark.usefixtures("gpu")


def test_a_planted_change_and_a_full_card_are_rows_and_the_checkpoint_stays(gpuscope):
    script = program("""
        import torch

        model = torch.nn.Linear(4096, 4096, device="cuda")
        optimizer = torch.optim.SGD(model.parameters(), 0.1, fused=True)
        x = torch.randn(8192, 4096, device="cuda")

        def loss_of(y):
            if torch.is_autocast_enabled():
                torch.empty(1 << 40, device="cuda")
            return y.square().mean() * (1.02 if torch.backends.cuda.matmul.allow_tf32 else 1)

        for step in range(10**9):
            loss = loss_of(model(x))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if step == 0:
                torch.save(model.state_dict(), "model.pt")
        """)
    checkpoint = write("model.pt", "weeks of training")
    report = tuned(gpuscope, [python_with("torch"), script])
    planted = trial(report, "tf32")
    assert planted["speedup"] > 2
    assert (planted["agrees"], planted["kept"]) == (False, False)
    assert planted["error"] == pytest.approx(0.02, abs=0.002)
    assert trial(report, "bf16")["reason"] == "the run ran out of memory"
    assert (report["speedup"], report["patch"]) == (1, None)
    assert checkpoint.read_text() == "weeks of training"
    assert sorted(x.name for x in Path().iterdir()) == ["model.pt", "out", "train.py"]
    assert processes_of(script) == []
