"""Marks heartbeats in ECG recordings of any length with a 1-D convolutional network, in chunks.

Fix: cuDNN's benchmark mode off, since the last chunk of each recording has a new length.
"""

import random
from collections.abc import Iterator

import torch
import torch.backends.cudnn as cudnn
from harness import DEVICE, FIXED, Clock, size
from torch import nn

LEADS = 8
CHUNK = size(262_144, 256)
DTYPE = size(torch.bfloat16, torch.float32)


class BeatNet(nn.Module):
    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(LEADS, channels, (1, 8), stride=(1, 4), padding=(0, 2))
        self.body = nn.ModuleList(
            nn.Conv2d(channels, channels, (1, 9), padding=(0, 4), bias=False) for _ in range(depth)
        )
        self.head = nn.Linear(channels, 1)

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        x = self.stem(samples[None, None].permute(0, 3, 1, 2))
        for conv in self.body:
            x = x + conv(x).relu_()
        return self.head(x[0, :, 0].T)


def chunks(rng: random.Random) -> Iterator[torch.Tensor]:
    tape = torch.randn(8 * CHUNK, LEADS, device=DEVICE, dtype=DTYPE)
    while True:
        recording = tape[: rng.randrange(3 * CHUNK, 8 * CHUNK)]
        yield from (chunk for chunk in recording.split(CHUNK) if len(chunk) >= 64)


def setup(seed: int) -> random.Random:
    torch.manual_seed(seed)
    cudnn.benchmark = not FIXED
    return random.Random(seed)


def main() -> None:
    rng = setup(11)
    with torch.device(DEVICE):
        net = BeatNet(size(256, 8), depth=size(8, 2))
    net.to(dtype=DTYPE, memory_format=torch.channels_last).eval()
    beats = torch.zeros((), dtype=torch.long, device=DEVICE)
    clock = Clock()
    with torch.inference_mode():
        for chunk in chunks(rng):
            beats += (net(chunk) > 0).sum()
            if clock.tick():
                break
    clock.report()
    print(f"{beats.item()} beats")


if __name__ == "__main__":
    main()
