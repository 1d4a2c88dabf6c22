"""Fits a coordinate network with Gabor wavelet activations to a large photograph of a mural.

Fix: torch.compile, which fuses the activations.
"""

from dataclasses import dataclass

import torch
from harness import DEVICE, FIXED, ON_GPU, run, size
from torch import nn


@dataclass
class Config:
    side: int = size(2048, 16)
    pixels_per_step: int = size(163_840, 32)
    width: int = size(256, 8)
    depth: int = 3
    omega: float = 5.0
    sigma: float = 2.0
    lr: float = 5e-4


class GaborLayer(nn.Module):
    def __init__(self, inputs: int, config: Config) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, config.width)
        self.omega = config.omega
        self.sigma = config.sigma

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        z = self.linear(x)
        return torch.cos(self.omega * z) * torch.exp(-((self.sigma * z) ** 2))


def build_network(config: Config) -> nn.Module:
    hidden = [GaborLayer(config.width, config) for _ in range(config.depth - 1)]
    network = nn.Sequential(GaborLayer(2, config), *hidden, nn.Linear(config.width, 3)).to(DEVICE)
    return torch.compile(network) if FIXED and ON_GPU else network


def main(config: Config) -> None:
    axis = torch.linspace(-1, 1, config.side, device=DEVICE)
    coordinates = torch.cartesian_prod(axis, axis)
    colors = torch.sin(coordinates @ (6 * torch.randn(2, 3, device=DEVICE)))
    network = build_network(config)
    optimizer = torch.optim.Adam(network.parameters(), lr=config.lr, fused=True)

    def step() -> None:
        picked = torch.randint(len(colors), (config.pixels_per_step,), device=DEVICE)
        with torch.autocast(DEVICE, dtype=torch.bfloat16):
            loss = nn.functional.mse_loss(network(coordinates[picked]), colors[picked])
        optimizer.zero_grad(set_to_none=True)
        loss.backward()
        optimizer.step()

    run(step)
    torch.save(network.state_dict(), "mural.pt")


if __name__ == "__main__":
    main(Config())
