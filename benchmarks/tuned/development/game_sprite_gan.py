"""Trains a DCGAN on 64 by 64 game sprites.

Fix: bf16 autocast and channels last.
"""

import itertools

import torch
import torch.nn as nn
import torch.optim as optim
from harness import DEVICE, FIXED, ON_GPU, Clock, size

torch.manual_seed(999)

batch_size = size(384, 2)
nz = 128
nf = size(128, 4)


def up(cin: int, cout: int, stride: int = 2, padding: int = 1) -> list[nn.Module]:
    conv = nn.ConvTranspose2d(cin, cout, 4, stride, padding, bias=False)
    return [conv, nn.BatchNorm2d(cout), nn.ReLU(True)]


def down(cin: int, cout: int) -> list[nn.Module]:
    conv = nn.Conv2d(cin, cout, 4, 2, 1, bias=False)
    return [conv, nn.BatchNorm2d(cout), nn.LeakyReLU(0.2, True)]


with torch.device(DEVICE):
    net_g = nn.Sequential(
        *up(nz, nf * 8, 1, 0),
        *up(nf * 8, nf * 4),
        *up(nf * 4, nf * 2),
        *up(nf * 2, nf),
        nn.ConvTranspose2d(nf, 4, 4, 2, 1, bias=False),
        nn.Tanh(),
    )
    net_d = nn.Sequential(
        nn.Conv2d(4, nf, 4, 2, 1, bias=False),
        nn.LeakyReLU(0.2, True),
        *down(nf, nf * 2),
        *down(nf * 2, nf * 4),
        *down(nf * 4, nf * 8),
        nn.Flatten(),
        nn.Linear(nf * 8 * 16, 1),
    )
    sprites = torch.rand(batch_size * 8, 4, 8, 8).mul(2).sub(1)
    sprites = nn.functional.interpolate(sprites, scale_factor=8)
    real_label = torch.full((batch_size, 1), 0.9)
    fake_label = torch.zeros(batch_size, 1)

if FIXED:
    net_g.to(memory_format=torch.channels_last)
    net_d.to(memory_format=torch.channels_last)
    sprites = sprites.contiguous(memory_format=torch.channels_last)

criterion = nn.BCEWithLogitsLoss()
opt_d = optim.Adam(net_d.parameters(), lr=2e-4, betas=(0.5, 0.999), fused=True)
opt_g = optim.Adam(net_g.parameters(), lr=2e-4, betas=(0.5, 0.999), fused=True)

clock = Clock()
for i, real in enumerate(itertools.cycle(sprites.split(batch_size))):
    noise = torch.randn(batch_size, nz, 1, 1, device=DEVICE)

    opt_d.zero_grad()
    with torch.autocast(DEVICE, torch.bfloat16, enabled=FIXED and ON_GPU):
        fake = net_g(noise)
        err_d = criterion(net_d(real), real_label) + criterion(net_d(fake.detach()), fake_label)
    err_d.backward()
    opt_d.step()

    opt_g.zero_grad()
    net_d.requires_grad_(False)
    with torch.autocast(DEVICE, torch.bfloat16, enabled=FIXED and ON_GPU):
        err_g = criterion(net_d(fake), real_label)
    err_g.backward()
    opt_g.step()
    net_d.requires_grad_(True)

    if i % 50 == 0:
        with open("gan_losses.txt", "a") as log:
            print(f"[{i}] Loss_D: {err_d.item():.4f} Loss_G: {err_g.item():.4f}", file=log)
    if clock.tick():
        break

clock.report()
torch.save(net_g.state_dict(), "net_g.pth")
