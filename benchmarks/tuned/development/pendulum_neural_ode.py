"""Fits a neural ODE to short trajectories of damped pendulums, through a Runge-Kutta solver.

Fix: torch.compile with CUDA graphs (mode="reduce-overhead").
"""

import torch
from harness import DEVICE, FIXED, ON_GPU, Clock, size
from torch import Tensor, nn, optim

DT = 0.1
STEPS = size(4, 2)
BATCH = size(512, 4)


class NeuralODE(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.field = nn.Sequential(
            nn.Linear(2, hidden),
            nn.Tanh(),
            nn.Linear(hidden, hidden),
            nn.Tanh(),
            nn.Linear(hidden, 2),
        )

    def forward(self, state: Tensor) -> Tensor:
        path = []
        for _ in range(STEPS):
            k1 = self.field(state)
            k2 = self.field(state + DT / 2 * k1)
            k3 = self.field(state + DT / 2 * k2)
            k4 = self.field(state + DT * k3)
            state = state + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            path.append(state)
        return torch.stack(path, dim=1)


def simulate(start: Tensor) -> Tensor:
    angle, speed = start.unbind(-1)
    path = []
    for _ in range(STEPS):
        speed = speed - DT * (angle.sin() + 0.1 * speed)
        angle = angle + DT * speed
        path.append(torch.stack([angle, speed], dim=-1))
    return torch.stack(path, dim=1)


torch.manual_seed(1)
starts = torch.randn(64 * BATCH, 2, device=DEVICE)
paths = simulate(starts)
model = NeuralODE(size(128, 8)).to(DEVICE)
optimizer = optim.Adam(model.parameters(), 1e-3, fused=True)
scheduler = optim.lr_scheduler.StepLR(optimizer, step_size=1000, gamma=0.7)
if FIXED and ON_GPU:
    model = torch.compile(model, mode="reduce-overhead")

clock = Clock()
iteration = 0
done = False
while not done:
    rows = torch.randint(len(starts), (BATCH,), device=DEVICE)
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(starts[rows]), paths[rows])
    loss.backward()
    optimizer.step()
    scheduler.step()
    if iteration % 200 == 0:
        print(f"iteration {iteration}: loss {loss.item():.6f}")
    iteration += 1
    done = clock.tick()
clock.report()
