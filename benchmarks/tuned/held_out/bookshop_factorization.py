"""Learns reader and book embeddings from purchases with a pairwise ranking loss.

Fix: the fused AdamW.
"""

import logging

import torch
from harness import DEVICE, FIXED, Clock, size
from torch import nn
from torch.nn.functional import logsigmoid
from torch.optim import AdamW

READERS = size(1_000_000, 100)
BOOKS = size(450_000, 50)
BATCH = size(8192, 8)
OPTIMIZER = {"lr": 2e-3, "betas": (0.9, 0.99), "weight_decay": 0.01}
if FIXED:
    OPTIMIZER["fused"] = True

log = logging.getLogger("bookshop")


class Factorization(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.readers = nn.Embedding(READERS, dim, device=DEVICE)
        self.books = nn.Embedding(BOOKS, dim, device=DEVICE)
        for table in self.parameters():
            nn.init.normal_(table, std=0.05)

    def forward(self, readers: torch.Tensor, books: torch.Tensor) -> torch.Tensor:
        return (self.readers(readers).unsqueeze(1) * self.books(books)).sum(-1)


def train() -> None:
    torch.manual_seed(2024)
    model = Factorization(dim=size(128, 8))
    optimizer = AdamW(model.parameters(), **OPTIMIZER)
    buyers = torch.randint(READERS, (256, BATCH), device=DEVICE)
    bought = torch.randint(BOOKS, (256, BATCH), device=DEVICE)
    clock = Clock()
    for step in range(1_000_000):
        positives = bought[step % len(bought)]
        candidates = torch.stack([positives, torch.randint_like(positives, BOOKS)], dim=1)
        scores = model(buyers[step % len(buyers)], candidates)
        loss = -logsigmoid(scores[:, 0] - scores[:, 1]).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 100 == 0:
            log.info("step %d loss %.4f", step, loss.item())
        if clock.tick():
            break
    clock.report()


if __name__ == "__main__":
    logging.basicConfig(filename="train.log", level=logging.INFO)
    train()
