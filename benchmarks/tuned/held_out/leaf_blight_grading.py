"""Trains a ResNet-18 with Lightning to grade blight on augmented photographs of leaves.

Fix: 8 persistent DataLoader workers with pinned memory.
"""

from typing import Any

import lightning.pytorch as pl
import torch
import torch.nn.functional as F
from harness import DEVICE, FIXED, ON_GPU, Clock, size
from torch.utils.data import DataLoader, Dataset
from torchvision.models import resnet18
from torchvision.transforms import v2

GRADES = 8


class Leaves(Dataset):
    def __init__(self) -> None:
        side = size(160, 40)
        self.photos = torch.randint(256, (size(128, 8), 3, side, side), dtype=torch.uint8)
        self.transform = v2.Compose(
            [
                v2.RandomResizedCrop(size(128, 32), scale=(0.4, 1.0)),
                v2.RandomHorizontalFlip(),
                v2.ColorJitter(brightness=0.3, contrast=0.3),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
            ]
        )

    def __len__(self) -> int:
        return size(48_000, 32)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(self.photos[index % len(self.photos)]), index % GRADES


class LeafData(pl.LightningDataModule):
    def __init__(self, batch_size: int, num_workers: int = 0) -> None:
        super().__init__()
        self.batch_size = batch_size
        self.num_workers = num_workers

    def train_dataloader(self) -> DataLoader:
        return DataLoader(
            Leaves(),
            batch_size=self.batch_size,
            shuffle=True,
            drop_last=True,
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=FIXED and ON_GPU,
        )


class Grader(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        with torch.device(DEVICE):
            self.net = resnet18(num_classes=GRADES).to(memory_format=torch.channels_last)
        self.clock = Clock()

    def training_step(self, batch: list[torch.Tensor], batch_idx: int) -> torch.Tensor:
        photos, grades = batch
        logits = self.net(photos.contiguous(memory_format=torch.channels_last))
        loss = F.cross_entropy(logits, grades, label_smoothing=0.1)
        self.log("train_loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)


class StopOnTime(pl.Callback):
    def on_train_batch_end(self, trainer: pl.Trainer, module: Grader, *_: Any) -> None:
        if module.clock.tick():
            module.clock.report()
            trainer.should_stop = True


if __name__ == "__main__":
    trainer = pl.Trainer(
        accelerator=DEVICE,
        devices=1,
        precision="bf16-mixed" if ON_GPU else "32-true",
        max_steps=100_000,
        logger=pl.loggers.CSVLogger("."),
        callbacks=[StopOnTime()],
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    data = LeafData(batch_size=size(48, 4), num_workers=size(8, 1) if FIXED else 0)
    trainer.fit(Grader(), datamodule=data)
    trainer.save_checkpoint("leaf_grader.ckpt", weights_only=True)
