"""Trains a wide MLP to translate one language model's cached activations into another's.

Fix: none.
"""

import torch
from harness import DEVICE, Clock, size
from torch import nn

WIDTH = size(8192, 16)
BATCH = size(8192, 8)


def linear() -> nn.Linear:
    return nn.Linear(WIDTH, WIDTH, bias=False, device=DEVICE, dtype=torch.bfloat16)


def main() -> None:
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    model = nn.Sequential(linear(), nn.ReLU(True), linear(), nn.ReLU(True), linear())
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    sources = torch.randn(4, BATCH, WIDTH, device=DEVICE, dtype=torch.bfloat16)
    targets = sources.roll(1, dims=-1).tanh_()
    clock = Clock()
    for step in range(1_000_000):
        shard = step % len(sources)
        loss = nn.functional.mse_loss(model(sources[shard]), targets[shard])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        if step % 200 == 0:
            print(f"step {step}: loss {loss.item():.4f}")
        if clock.tick():
            break
    clock.report()


if __name__ == "__main__":
    main()
