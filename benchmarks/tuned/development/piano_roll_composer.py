"""Trains a decoder-only transformer on note events, accumulating gradients over micro-batches.

Fix: let scaled_dot_product_attention use its fused backends instead of the math one.
"""

import json

import torch
import torch.nn.functional as F
from harness import DEVICE, FIXED, Clock, size
from torch import nn

EVENTS = 512
CONTEXT = size(1024, 8)


class Block(nn.Module):
    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(dim)
        self.qkv = nn.Linear(dim, 3 * dim, bias=False)
        self.out = nn.Linear(dim, dim, bias=False)
        self.mlp = nn.Sequential(
            nn.LayerNorm(dim),
            nn.Linear(dim, 4 * dim, bias=False),
            nn.GELU(),
            nn.Linear(4 * dim, dim, bias=False),
            nn.Dropout(0.1),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        qkv = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1))
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Composer(nn.Module):
    def __init__(self, dim: int, heads: int, layers: int) -> None:
        super().__init__()
        self.events = nn.Embedding(EVENTS, dim)
        self.positions = nn.Parameter(torch.zeros(CONTEXT, dim))
        self.blocks = nn.Sequential(*(Block(dim, heads) for _ in range(layers)))
        self.head = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, EVENTS))

    def forward(self, events: torch.Tensor) -> torch.Tensor:
        return self.head(self.blocks(self.events(events) + self.positions))


class Experiment:
    micro_batch = size(8, 2)
    accumulation = 2

    def __init__(self, seed: int) -> None:
        torch.manual_seed(seed)
        torch.backends.cuda.matmul.allow_tf32 = True
        if not FIXED:
            torch.backends.cuda.enable_flash_sdp(False)
            torch.backends.cuda.enable_mem_efficient_sdp(False)
            torch.backends.cuda.enable_cudnn_sdp(False)
        with torch.device(DEVICE):
            self.model = Composer(dim=size(512, 16), heads=size(8, 2), layers=size(4, 1))
            self.pieces = torch.randint(EVENTS, (4096, CONTEXT + 1))
        groups = [
            {"params": [p for p in self.model.parameters() if p.dim() > 1], "weight_decay": 0.1},
            {"params": [p for p in self.model.parameters() if p.dim() == 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, lr=3e-4, betas=(0.9, 0.95), fused=True)

    def train_step(self) -> torch.Tensor:
        for _ in range(self.accumulation):
            batch = self.pieces[torch.randint(len(self.pieces), (self.micro_batch,), device=DEVICE)]
            with torch.autocast(DEVICE, dtype=torch.bfloat16):
                logits = self.model(batch[:, :-1])
                loss = F.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
            (loss / self.accumulation).backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=True)
        return loss.detach()

    def fit(self) -> None:
        clock = Clock()
        with open("metrics.jsonl", "w") as metrics:
            for step in range(1_000_000):
                loss = self.train_step()
                if step % 20 == 0:
                    metrics.write(json.dumps({"step": step, "loss": loss.item()}) + "\n")
                if clock.tick():
                    break
        clock.report()
        torch.save(self.model.state_dict(), "composer.pt")


if __name__ == "__main__":
    Experiment(seed=1337).fit()
