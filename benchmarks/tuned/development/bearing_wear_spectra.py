"""Trains a small network on spectrograms of noisy vibration recordings, over many short epochs.

Fix: 8 DataLoader workers instead of 2, persistent between epochs, with pinned memory.
"""

import csv
import itertools

import numpy as np
import torch
from harness import DEVICE, FIXED, ON_GPU, Clock, size
from torch import nn
from torch.utils import data

CLASSES = 6
SAMPLES = size(32768, 2048)


class Vibrations(data.Dataset):
    def __init__(self, count: int) -> None:
        self.count = count
        pitches = 0.05 * np.arange(1, CLASSES + 1)
        self.tones = np.sin(np.outer(pitches, np.arange(2 * SAMPLES))).astype(np.float32)
        self.window = np.hanning(256).astype(np.float32)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        label = index % CLASSES
        start = np.random.randint(SAMPLES)
        noise = np.random.normal(0, np.random.uniform(1, 8), SAMPLES).astype(np.float32)
        signal = self.tones[label, start : start + SAMPLES] + noise
        frames = np.lib.stride_tricks.sliding_window_view(signal, 256)[::128]
        spectrum = np.log1p(np.abs(np.fft.rfft(frames * self.window)[:, :128]))
        return torch.from_numpy(spectrum.astype(np.float32))[None], label


def conv_block(cin: int, cout: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(cin, cout, 3, 2, 1, bias=False), nn.BatchNorm2d(cout), nn.ReLU(inplace=True)
    )


def train_one_epoch(
    model: nn.Module, loader: data.DataLoader, optimizer: torch.optim.Optimizer, clock: Clock
) -> tuple[float, bool]:
    losses = []
    finished = False
    for spectra, labels in loader:
        logits = model(spectra.to(DEVICE, non_blocking=True))
        loss = nn.functional.cross_entropy(logits, labels.to(DEVICE, non_blocking=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
        finished = clock.tick()
        if finished:
            clock.report()
            break
    return torch.stack(losses).mean().item(), finished


def main() -> None:
    loader_options = {"batch_size": size(32, 4), "shuffle": True, "num_workers": size(2, 0)}
    if FIXED:
        loader_options.update(num_workers=size(8, 1), persistent_workers=True, pin_memory=ON_GPU)
    loader = data.DataLoader(Vibrations(size(768, 12)), **loader_options)
    model = nn.Sequential(
        conv_block(1, 16),
        conv_block(16, 32),
        conv_block(32, 64),
        nn.AdaptiveAvgPool2d((1, None)),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(64 * 16, CLASSES),
    ).to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)
    clock = Clock()
    with open("history.csv", "w", newline="") as history:
        writer = csv.writer(history)
        for epoch in itertools.count():
            loss, finished = train_one_epoch(model, loader, optimizer, clock)
            writer.writerow([epoch, loss])
            torch.save({"epoch": epoch, "model": model.state_dict()}, "last.pt")
            if finished:
                break


if __name__ == "__main__":
    main()
