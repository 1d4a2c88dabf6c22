"""Trains a residual MLP with Lightning to forecast quantiles of the next day's electricity load.

Fix: anomaly detection off, and tf32 matmuls.
"""

from typing import Any

import lightning as L
import torch
from harness import DEVICE, FIXED, Clock, size
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader, Dataset

HISTORY, HORIZON = 168, 24
BATCH = size(4096, 8)

if FIXED:
    torch.set_float32_matmul_precision("high")


class Windows(Dataset):
    """Each item is a whole batch of consecutive windows of one long series."""

    def __init__(self, batches: int) -> None:
        hours = torch.arange(batches * BATCH + HISTORY + HORIZON, device=DEVICE)
        load = torch.sin(hours * (torch.pi / 12)) + 0.3 * torch.randn(len(hours), device=DEVICE)
        self.windows = load.unfold(0, HISTORY + HORIZON, 1)
        self.batches = batches

    def __len__(self) -> int:
        return self.batches

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        rows = self.windows[index * BATCH : (index + 1) * BATCH]
        return rows[:, :HISTORY].contiguous(), rows[:, HISTORY:]


class Forecaster(L.LightningModule):
    def __init__(self, width: int, depth: int, lr: float = 2e-4) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.stem = nn.Linear(HISTORY, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 2 * width),
                nn.GELU(),
                nn.Linear(2 * width, width),
            )
            for _ in range(depth)
        )
        self.head = nn.Linear(width, HORIZON * 3)
        self.register_buffer("levels", torch.tensor([0.1, 0.5, 0.9]))

    def training_step(self, batch: tuple[torch.Tensor, torch.Tensor], index: int) -> torch.Tensor:
        past, future = batch
        hidden = self.stem(past)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        error = future.unsqueeze(-1) - self.head(hidden).view(-1, HORIZON, 3)
        loss = torch.maximum(self.levels * error, (self.levels - 1) * error).mean()
        self.log("pinball", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=self.hparams.lr, fused=True)


class Timing(L.Callback):
    def __init__(self) -> None:
        self.clock = Clock()

    def on_train_batch_end(self, trainer: L.Trainer, *_: Any) -> None:
        if self.clock.tick():
            self.clock.report()
            trainer.should_stop = True


def main() -> None:
    L.seed_everything(0)
    trainer = L.Trainer(
        accelerator=DEVICE,
        devices=1,
        max_steps=100_000,
        detect_anomaly=not FIXED,
        logger=CSVLogger("logs", name="load"),
        callbacks=[Timing()],
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    with torch.device(DEVICE):
        model = Forecaster(width=size(1024, 16), depth=size(4, 1))
    trainer.fit(model, DataLoader(Windows(size(500, 8)), batch_size=None, shuffle=True))


if __name__ == "__main__":
    main()
