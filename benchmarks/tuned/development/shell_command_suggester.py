"""Completes shell commands with a small Llama, one request at a time.

Fix: one reused static cache for generate, which compiles the decoding step with CUDA graphs.
"""

import itertools
from typing import Any

import torch
from harness import DEVICE, FIXED, run, size
from transformers import AutoModelForCausalLM, LlamaConfig, StaticCache

VOCABULARY = size(16000, 100)
CONTEXT = size(64, 6)
NEW_TOKENS = size(24, 3)


class Suggester:
    def __init__(self) -> None:
        config = LlamaConfig(
            vocab_size=VOCABULARY,
            hidden_size=size(1024, 32),
            intermediate_size=size(2816, 64),
            num_hidden_layers=size(3, 1),
            num_attention_heads=size(16, 2),
            max_position_embeddings=256,
            pad_token_id=0,
            eos_token_id=None,
        )
        with torch.device(DEVICE):
            self.model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        self.options: dict[str, Any] = {"max_new_tokens": NEW_TOKENS, "do_sample": False}
        if FIXED:
            self.options["past_key_values"] = StaticCache(config, CONTEXT + NEW_TOKENS)

    def suggest(self, history: list[int]) -> list[int]:
        if FIXED:
            self.options["past_key_values"].reset()
        prompt = torch.tensor([history[-CONTEXT:]], device=DEVICE)
        output = self.model.generate(prompt, attention_mask=torch.ones_like(prompt), **self.options)
        return list(output[0, CONTEXT:].tolist())


def main() -> None:
    torch.manual_seed(3)
    suggester = Suggester()
    requests = itertools.cycle(torch.randint(3, VOCABULARY, (100, 2 * CONTEXT)).tolist())
    run(lambda: suggester.suggest(next(requests)))


if __name__ == "__main__":
    main()
