"""Embeds job postings with a transformer encoder and stores the latest vectors for a search index.

Fix: bf16 autocast, and no gc.collect or empty_cache in the loop.
"""

import gc
from collections import deque
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from harness import DEVICE, FIXED, Clock, size
from torch import nn

WIDTH = size(768, 24)
LENGTH = size(192, 8)
BATCH = size(64, 2)
SHARD_BATCHES = 4


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(30000, WIDTH)
        self.positions = nn.Parameter(0.02 * torch.randn(LENGTH, WIDTH))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 12, 4 * WIDTH, activation="gelu", batch_first=True)
            for _ in range(size(6, 1))
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden = self.words(tokens) + self.positions
        for layer in self.layers:
            hidden = layer(hidden)
        return F.normalize(hidden.float().mean(dim=1), dim=-1)


def postings() -> Iterator[torch.Tensor]:
    corpus = torch.randint(30000, (32, BATCH, LENGTH))
    while True:
        yield from corpus


def finish_shard(vectors: list[torch.Tensor]) -> torch.Tensor:
    shard = torch.cat(vectors).half().cpu()
    vectors.clear()
    if not FIXED:
        gc.collect()
        torch.cuda.empty_cache()
    return shard


@torch.inference_mode()
def build_index(encoder: Encoder) -> torch.Tensor:
    shards: deque[torch.Tensor] = deque(maxlen=64)
    vectors = []
    clock = Clock()
    for tokens in postings():
        with torch.autocast(DEVICE, dtype=torch.bfloat16, enabled=FIXED and DEVICE == "cuda"):
            vectors.append(encoder(tokens.to(DEVICE, non_blocking=True)))
        if len(vectors) == SHARD_BATCHES:
            shards.append(finish_shard(vectors))
        if clock.tick():
            break
    clock.report()
    return torch.cat(list(shards))


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model = Encoder().eval()
    torch.save(build_index(model), "postings.pt")
