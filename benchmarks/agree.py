"""Check that gpuscope's models compute what PyTorch's do, from the same weights and inputs.

Each output, loss and gradient is held against PyTorch in float64. Its error may be twice that of
PyTorch itself in the same precision, plus a few roundings. Exits with 1 if one is larger.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Optional

import torch
from torch_models import MODELS

TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
EXIT_UNSUPPORTED = 3


def relative_error(actual: torch.Tensor, exact: torch.Tensor) -> float:
    exact = exact.detach().flatten()
    return float((actual.detach().flatten().double() - exact).norm() / exact.norm())


class Error(NamedTuple):
    share_of_limit: float
    name: str
    ours: float
    peers: float


def compare(model: str, folder: Path, device: str, dtype: torch.dtype) -> Iterator[Error]:
    def load(name: str) -> torch.Tensor:
        if name.endswith(".change"):
            weight = name.removesuffix(".change")
            return load(f"{weight}.updated") - load(weight)
        data = bytearray((folder / name).read_bytes())
        return torch.frombuffer(data, dtype=torch.float32).to(device)

    exact, peer = MODELS[model](load, torch.float64), MODELS[model](load, dtype)
    for name, wanted in exact.items():
        ours, peers = relative_error(load(name), wanted), relative_error(peer[name], wanted)
        share = ours / (2 * peers + max(1e-5, torch.finfo(dtype).eps))
        yield Error(math.inf if math.isnan(share) else share, name, ours, peers)


def agrees(model: str, tools: Path, device: str, folder: Path) -> Optional[bool]:
    """None if the device cannot run the model."""
    command = [str(tools / "model_dump"), device, model, str(folder)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        lacking = done.returncode == EXIT_UNSUPPORTED
        print(f"| {model} | | | | | {'skipped' if lacking else 'NO'}: {done.stderr.strip()} |")
        return None if lacking else False
    errors = list(compare(model, folder, device, TYPES[done.stdout.strip()]))
    worst = max(errors)
    met = worst.share_of_limit <= 1
    print(
        f"| {model} in {done.stdout.strip()} | {len(errors)} | `{worst.name}` | {worst.ours:.2g} "
        f"| {worst.peers:.2g} | {'yes' if met else 'NO'} |"
    )
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, default="build/tools", help="model_dump's folder")
    parser.add_argument("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    if not (arguments.tools / "model_dump").exists():
        parser.error(f"{arguments.tools} has no model_dump; `make agree` builds it")
    print("| Model | Tensors | Nearest its limit | Its error | PyTorch's | Agrees |")
    print("|---|--:|---|--:|--:|---|")
    verdicts = []
    for model in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            verdicts.append(agrees(model, arguments.tools, arguments.device, Path(folder)))
    return 0 if True in verdicts and False not in verdicts else 1


if __name__ == "__main__":
    sys.exit(main())
