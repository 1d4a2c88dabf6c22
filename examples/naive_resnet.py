"""ResNet-50, trained as one first writes it. docs/results.md follows gpuscope's advice on it."""

import time

import numpy as np
import torch
import torchvision
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms


class Photos:
    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        self.pixels = rng.integers(0, 256, (512, 160, 160, 3), dtype=np.uint8)
        self.transform = transforms.Compose(
            [
                transforms.RandomResizedCrop(128),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
                transforms.Normalize([0.5] * 3, [0.25] * 3),
            ]
        )

    def __len__(self) -> int:
        return 1_000_000

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.pixels[index % 512])), index % 512 % 10


model = torchvision.models.resnet50(num_classes=10).cuda()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
loader = DataLoader(Photos(), batch_size=64, shuffle=True)

total_loss, correct = 0.0, 0
for step, (images, labels) in enumerate(loader):
    images, labels = images.cuda(), labels.cuda()
    logits = model(images)
    loss = torch.nn.functional.cross_entropy(logits, labels)
    optimizer.zero_grad()
    loss.backward()
    grad_norm = sum(p.grad.norm().item() ** 2 for p in model.parameters()) ** 0.5
    optimizer.step()
    total_loss += loss.item()
    correct += (logits.argmax(1).cpu() == labels.cpu()).sum().item()
    torch.cuda.empty_cache()
    if step == 10:
        start = time.time()
    if step > 10 and time.time() - start > 6:
        break
torch.cuda.synchronize()
rate = (step - 10) * len(labels) / (time.time() - start)
print(f"{rate:.0f} images/s, loss {total_loss / step:.2f}")
