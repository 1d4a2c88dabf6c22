"""Predicts assay results for a library of compound fingerprints with a wide MLP.

Fix: none.
"""

import itertools

import torch
from harness import DEVICE, run, size
from torch import nn

BITS = size(4096, 16)
HIDDEN = size(8192, 32)
ASSAYS = 128
BATCH = size(16384, 8)

torch.manual_seed(5)
torch.set_float32_matmul_precision("high")
factory = {"device": DEVICE, "dtype": torch.bfloat16}

layers = []
for inputs in (BITS, HIDDEN, HIDDEN, HIDDEN):
    layers += [nn.Linear(inputs, HIDDEN, **factory), nn.ReLU(inplace=True)]
model = nn.Sequential(*layers, nn.Linear(HIDDEN, ASSAYS, **factory)).eval()

library = torch.empty(6, BATCH, BITS, **factory).bernoulli_(0.05)
activity = torch.empty(len(library), BATCH, ASSAYS, **factory)
plates = itertools.cycle(range(len(library)))


@torch.inference_mode()
def score_plate() -> None:
    plate = next(plates)
    torch.sigmoid(model(library[plate]), out=activity[plate])


run(score_plate)
print(f"mean predicted activity {activity[0].float().mean().item():.4f}")
