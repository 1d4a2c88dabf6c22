"""Counts the species that a ResNet-50 finds in batches of trail camera photographs.

Fix: no CUDA_LAUNCH_BLOCKING, and channels last.
"""

import json
import os
from pathlib import Path

from harness import DEVICE, FIXED, Clock, size

if not FIXED:
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"

import torch
import torchvision

SPECIES = 40
LAYOUT = torch.channels_last if FIXED else torch.contiguous_format
DTYPE = size(torch.bfloat16, torch.float32)


def get_model(name: str) -> torch.nn.Module:
    with torch.device(DEVICE):
        model = torchvision.models.get_model(name, weights=None, num_classes=SPECIES)
    return model.to(dtype=DTYPE, memory_format=LAYOUT).eval()


@torch.no_grad()
def classify(model: torch.nn.Module, photos: torch.Tensor) -> torch.Tensor:
    inputs = photos.to(dtype=DTYPE, memory_format=LAYOUT).div_(127.5).sub_(1)
    return model(inputs).argmax(dim=1)


def main() -> None:
    model = get_model(size("resnet50", "resnet18"))
    shape = size((8, 48, 3, 224, 224), (2, 2, 3, 32, 32))
    card = torch.randint(256, shape, dtype=torch.uint8, device=DEVICE)
    counts = torch.zeros(SPECIES, dtype=torch.long, device=DEVICE)
    clock = Clock()
    batch = 0
    while True:
        species = classify(model, card[batch % len(card)])
        counts.index_add_(0, species, torch.ones_like(species))
        batch += 1
        if clock.tick():
            break
    clock.report()
    Path("sightings.json").write_text(json.dumps(counts.tolist()))


if __name__ == "__main__":
    main()
