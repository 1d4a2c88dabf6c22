"""Fine-tunes a small BERT with Hugging Face's Trainer to send support tickets to the right team.

Fix: bf16 autocast (bf16=True).
"""

from typing import Any

import torch
from harness import DEVICE, FIXED, ON_GPU, Clock, size
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)

TEAMS = 24
VOCABULARY = size(30522, 200)


class Tickets(torch.utils.data.Dataset):
    def __init__(self, count: int, length: int) -> None:
        self.tokens = torch.randint(1, VOCABULARY, (count, length))
        self.teams = self.tokens[:, 1] % TEAMS

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        return {"input_ids": self.tokens[index], "labels": self.teams[index]}


class Stopwatch(TrainerCallback):
    def __init__(self) -> None:
        self.clock = Clock()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self.clock.tick():
            self.clock.report()
            control.should_training_stop = True


def main() -> None:
    set_seed(42)
    config = BertConfig(
        vocab_size=VOCABULARY,
        hidden_size=size(768, 24),
        intermediate_size=size(3072, 48),
        num_hidden_layers=size(4, 1),
        num_labels=TEAMS,
    )
    with torch.device(DEVICE):
        model = BertForSequenceClassification(config)
    arguments = TrainingArguments(
        output_dir="ticket-router",
        per_device_train_batch_size=size(32, 2),
        learning_rate=3e-5,
        weight_decay=0.01,
        warmup_steps=100,
        max_steps=100_000,
        logging_steps=50,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        use_cpu=not ON_GPU,
        bf16=FIXED,
    )
    tickets = Tickets(size(16384, 16), size(256, 8))
    trainer = Trainer(model=model, args=arguments, train_dataset=tickets, callbacks=[Stopwatch()])
    trainer.train()
    trainer.save_state()


if __name__ == "__main__":
    main()
