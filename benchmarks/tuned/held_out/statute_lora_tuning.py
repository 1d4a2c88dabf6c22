"""Adapts a small Llama to long legal texts with LoRA and Hugging Face's Trainer.

Fix: SDPA instead of eager attention, and no empty_cache after each step.
"""

from typing import Any

import torch
import transformers
from harness import DEVICE, FIXED, ON_GPU, Clock, size
from peft import LoraConfig, get_peft_model

MODEL = {
    "vocab_size": size(8192, 128),
    "hidden_size": size(1024, 32),
    "intermediate_size": size(2816, 64),
    "num_hidden_layers": size(3, 1),
    "num_attention_heads": size(16, 2),
    "max_position_embeddings": 4096,
    "use_cache": False,
}
TRAINING = {
    "output_dir": "statute-lora",
    "per_device_train_batch_size": 1,
    "learning_rate": 1e-4,
    "lr_scheduler_type": "cosine",
    "max_steps": 100_000,
    "bf16": True,
    "logging_steps": 25,
    "save_strategy": "no",
    "torch_empty_cache_steps": None if FIXED else 1,
    "report_to": "none",
    "disable_tqdm": True,
    "use_cpu": not ON_GPU,
}


class StopWhenTimed(transformers.TrainerCallback):
    clock = Clock()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self.clock.tick():
            self.clock.report()
            control.should_training_stop = True


def load_model() -> torch.nn.Module:
    with torch.device(DEVICE):
        base = transformers.AutoModelForCausalLM.from_config(
            transformers.LlamaConfig(**MODEL),
            dtype=torch.bfloat16,
            attn_implementation="sdpa" if FIXED else "eager",
        )
    adapters = LoraConfig(
        r=16,
        lora_alpha=32,
        lora_dropout=0.05,
        target_modules=["q_proj", "v_proj"],
        task_type="CAUSAL_LM",
    )
    return get_peft_model(base, adapters)


def load_statutes() -> list[dict[str, torch.Tensor]]:
    tokens = torch.randint(MODEL["vocab_size"], (size(512, 8), size(2560, 16)))
    return [{"input_ids": row, "labels": row} for row in tokens]


if __name__ == "__main__":
    transformers.set_seed(7)
    model = load_model()
    transformers.Trainer(
        model=model,
        args=transformers.TrainingArguments(**TRAINING),
        train_dataset=load_statutes(),
        callbacks=[StopWhenTimed()],
    ).train()
    model.save_pretrained("statute-lora/adapter", save_embedding_layers=False)
