"""Straightens fisheye frames of parking bays on the host and classifies them as free or taken.

Fix: let PyTorch use the machine's CPU cores instead of one thread.
"""

import torch
from harness import DEVICE, FIXED, ON_GPU, Clock, size
from torch import nn
from torch.nn import functional as fn

torch.set_num_threads(size(16, 2) if FIXED else 1)

CAMERAS = size(32, 2)
SIDE = size(160, 16)


def lens_grid() -> torch.Tensor:
    axis = torch.linspace(-1, 1, SIDE)
    grid = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), dim=-1)
    strength = torch.linspace(0.1, 0.3, CAMERAS).view(-1, 1, 1, 1)
    return grid / (1 + strength * grid.square().sum(-1, keepdim=True))


def make_classifier() -> nn.Module:
    layers = []
    for cin, cout in [(3, 32), (32, 64), (64, 128), (128, 256)]:
        layers += [nn.Conv2d(cin, cout, 3, stride=2, padding=1, device=DEVICE), nn.ReLU(True)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 1, device=DEVICE)]
    return nn.Sequential(*layers, *head).to(memory_format=torch.channels_last).eval()


class Monitor:
    def __init__(self) -> None:
        self.grid = lens_grid()
        self.classifier = make_classifier()
        self.staging = torch.empty(CAMERAS, 3, SIDE, SIDE, pin_memory=ON_GPU)

    @torch.no_grad()
    def taken(self, frames: torch.Tensor) -> int:
        straight = fn.grid_sample(frames, self.grid, mode="bicubic", align_corners=False)
        torch.sub(straight, 0.5, out=self.staging)
        logits = self.classifier(self.staging.to(DEVICE, non_blocking=True))
        return int((logits > 0).sum())


def main() -> None:
    monitor = Monitor()
    feeds = torch.rand(2, CAMERAS, 3, size(192, 24), size(256, 32))
    clock = Clock()
    with open("occupancy.csv", "w") as table:
        for moment in range(10**9):
            table.write(f"{moment},{monitor.taken(feeds[moment % 2])}\n")
            if clock.tick():
                break
    clock.report()


if __name__ == "__main__":
    main()
