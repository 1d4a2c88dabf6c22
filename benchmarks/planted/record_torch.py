"""Time each PyTorch pair, and record it with PyTorch's profiler, with no step markers.

With --nvtx it records nothing itself, and marks each program for a run under Nsight Systems.
"""

import argparse
import traceback
from pathlib import Path

import torch
import torch_kernels
import torch_stalls
from pair import Pair, pace_of, run_steps, save_truth, steps_to_record, variants


def record(name: str, pair: Pair, folder: Path) -> None:
    wait = torch.cuda.synchronize
    paces = {kind: pace_of(step, pair.period, wait) for kind, step in variants(pair).items()}
    for kind, step in variants(pair).items():
        # Stacks show the line, and slow the host down: so one capture with them, and one without.
        for suffix in ("", "_stacks") if kind == "slow" else ("",):
            run_steps(step, pair.period, wait)
            with torch.profiler.profile(with_stack=bool(suffix)) as profiler:
                run_steps(step, paces[kind].steps_to_record, wait)
            profiler.export_chrome_trace(str(folder / f"{name}.{kind}{suffix}.json"))
    save_truth(folder, name, pair, {f"{kind}_ms": pace.step_ms for kind, pace in paces.items()})


def mark(name: str, pair: Pair) -> None:
    wait = torch.cuda.synchronize
    step_s = run_steps(pair.slow, 2 * pair.period, wait)
    with torch.cuda.nvtx.range(f"program {name}"):
        run_steps(pair.slow, steps_to_record(step_s, pair.period), wait)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nvtx", action="store_true")
    parser.add_argument("--only", nargs="+")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    status = 0
    for program in (*torch_stalls.PROGRAMS, *torch_kernels.PROGRAMS):
        name = program.__name__
        try:
            if arguments.only and name not in arguments.only:
                continue
            if arguments.nvtx:
                mark(name, program())
            else:
                record(name, program(), arguments.folder)
        except Exception:  # One program must not cost the others' recordings.
            traceback.print_exc()
            status = 1
        torch.cuda.empty_cache()
    return status


if __name__ == "__main__":
    raise SystemExit(main())
