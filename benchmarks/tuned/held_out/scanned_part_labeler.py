"""Labels every point of scanned machine parts with a PointNet.

Fix: leave the CUDA caching allocator on (no PYTORCH_NO_CUDA_MEMORY_CACHING).
"""

import os
import random

from harness import DEVICE, FIXED, run, size

os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
if not FIXED:
    os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"

import torch
from torch import Tensor, nn


def mlp(*widths: int) -> nn.Sequential:
    layers = []
    for index in range(1, len(widths)):
        layers += [nn.Linear(widths[index - 1], widths[index]), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class PointNet(nn.Module):
    def __init__(self, width: int, stages: int, labels: int) -> None:
        super().__init__()
        self.stem = mlp(8, width // 4, width)
        self.local = nn.ModuleList(mlp(width, 2 * width, width) for _ in range(stages))
        self.context = nn.ModuleList(mlp(width, width) for _ in range(stages))
        self.head = nn.Linear(width, labels)

    def forward(self, points: Tensor) -> Tensor:
        features = self.stem(points)
        for stage, local in enumerate(self.local):
            pooled = self.context[stage](features.amax(dim=1, keepdim=True))
            features = features + local(features + pooled)
        return self.head(features)


torch.set_grad_enabled(False)
with torch.device(DEVICE):
    net = PointNet(size(512, 16), stages=size(4, 1), labels=48).bfloat16().eval()
    scans = [torch.randn(size(16, 2), size(4096, 32), 8, dtype=torch.bfloat16) for _ in range(12)]


def label_next_tray() -> Tensor:
    points = random.choice(scans)
    centered = points - points.mean(dim=1, keepdim=True)
    return net(centered).argmax(dim=-1).to(torch.uint8).cpu()


run(label_next_tray)
