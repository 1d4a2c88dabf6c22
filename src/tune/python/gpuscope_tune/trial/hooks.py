"""Tells the run of the program's calls of models, backward, optimizers and `generate`."""

import sys
import weakref
from collections.abc import Callable
from typing import Any, Optional

from gpuscope_tune.trial import results, seeds, sites
from gpuscope_tune.trial.run import Run
from gpuscope_tune.trial.wrapping import guarded, is_compiling, observe, torch, when_imported, wrap

MOST_SEEDED_CALLS = 256  # The first run does not know when its results are complete.


def is_in_backward() -> bool:
    return bool(torch()._C._current_graph_task_id() != -1)


def has_weights(model: Any) -> bool:
    try:
        return next(torch().nn.Module.named_parameters(model), None) is not None
    except (TypeError, AttributeError):  # It has no hash, or never called Module.__init__.
        return False


class Models:
    """Sees the outermost calls of modules that have weights.

    Within such a call, and once the results have been sampled, `Module.__call__` is PyTorch's own.
    So steps are timed at full speed, and torch.compile never finds ours in its place.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.numbers: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self.count = self.calls = self.tokens = self.backwards = 0
        self.is_inside = False
        self.state_between_layers: Optional[list[Any]] = None
        self.plain = plain = torch().nn.Module.__call__

        def call(module: Any, /, *arguments: Any, **options: Any) -> Any:
            if is_compiling():
                return plain(module, *arguments, **options)
            return self.around(plain, module, arguments, options, generates=False)

        self.watched = torch().nn.Module.__call__ = call

    def around(
        self, call: Callable[..., Any], model: Any, arguments: Any, options: Any, generates: bool
    ) -> Any:
        if not self.run.results.is_open:
            self.leave()
        elif self.is_outermost() and has_weights(model):
            self.is_inside, torch().nn.Module.__call__ = True, self.plain
            try:
                random_state = self.before(model, (arguments, options), generates)
                output = call(model, *arguments, **options)
                if not generates:
                    self.after(model, output, random_state)
                return output
            finally:
                self.is_inside, torch().nn.Module.__call__ = False, self.watched
                if not self.run.results.is_open:
                    self.leave()
        return call(model, *arguments, **options)

    @guarded
    def is_outermost(self) -> bool:
        # torch.fx puts a call of its own in place while it traces.
        if self.is_inside or torch().nn.Module.__call__ is not self.watched:
            return False
        # Checkpointed layers are called again within backward, and must get the same dropout.
        return not (is_in_backward() or torch().jit.is_tracing()) and self.run.is_ours()

    @guarded
    def before(self, model: Any, inputs: object, generates: bool) -> Optional[list[Any]]:
        run, roundoff = self.run, self.run.settings["perturbation"]
        if run.process is None:
            run.begin()
        # Such a call draws the first weights, which every run must have alike.
        is_lazy = model not in self.numbers and results.is_lazy(model)
        if model not in self.numbers:
            self.numbers[model], self.count = self.count, self.count + 1
            if roundoff:
                results.perturb(model, roundoff)
        if run.survey:
            run.survey.on_model(self.numbers[model], model, inputs, generates)
        self.calls += 1
        if is_lazy or run.results.is_full() or self.calls > MOST_SEEDED_CALLS:
            return None
        self.note_draws_between_layers()
        # The perturbed run also has other dropout, as compiled code does. Its data are the same.
        seeds.seed_torch("within", self.calls, bool(roundoff) and not generates)
        return seeds.torch_state()

    @guarded
    def after(self, model: Any, output: object, random_state: Optional[list[Any]]) -> None:
        if random_state is not None:
            self.run.draws_random_numbers |= seeds.torch_state() != random_state
            # What a module's method draws between its layers is dropout too. Before the first
            # backward pass it may be weights.
            is_layer = self.backwards > 0 and torch().is_grad_enabled() and sites.is_in_method()
            seeds.seed_torch(
                "after", self.calls, is_layer and self.run.settings["perturbation"] > 0
            )
            self.state_between_layers = seeds.torch_state() if is_layer else None
            self.run.results.add_output(output)
        if self.run.survey:
            self.run.survey.on_output(output)
        self.run.step(f"forward {self.numbers[model]}")

    def note_draws_between_layers(self) -> None:
        state, self.state_between_layers = self.state_between_layers, None
        self.run.draws_random_numbers |= state is not None and state != seeds.torch_state()

    def end_forward_pass(self) -> None:
        """The next batch is then the same, whichever calls compiled code has hidden from us."""
        if not self.run.results.is_full():
            self.note_draws_between_layers()
            self.backwards += 1
            seeds.seed_torch("backward", self.backwards)

    @guarded
    def leave(self) -> None:
        torch().nn.Module.__call__ = self.plain
        for model, number in self.numbers.items():
            if f"forward {number}" == self.run.marker:
                self.count_calls_of(model, f"forward {number}")
        self.numbers.clear()

    def count_calls_of(self, model: Any, marker: str) -> None:
        """Through the attribute that `model.compile()` sets, which copies and pickles leave out."""
        inner = vars(model).get("_compiled_call_impl") or model._call_impl

        def call(*arguments: Any, **options: Any) -> Any:
            output = inner(*arguments, **options)
            if not is_compiling():
                self.run.step(marker)
            return output

        vars(model)["_compiled_call_impl"] = call

    def generate(self, call: Callable[..., Any], model: Any, /, *more: Any, **options: Any) -> Any:
        return self.around(call, model, more, options, generates=True)

    def process_logits(
        self, call: Callable[..., Any], processors: Any, input_ids: Any, scores: Any, **options: Any
    ) -> Any:
        processed = call(processors, input_ids, scores, **options)
        self.tokens += 1
        if self.tokens <= results.STEPS and self.run.results.is_open:
            self.run.results.add_output(scores)
            # A near tie would otherwise give two runs other tokens, and nothing more to compare.
            processed = torch().zeros_like(processed)
            processed[..., (1000 + 17 * self.tokens) % processed.shape[-1]] = 1e4
        self.run.step("token")
        return processed


def attach_to_training(run: Run, models: Models) -> None:
    first_optimizer: list[int] = []

    def on_backward(tensors: object, *_: object, **__: object) -> None:
        # Checkpointed activations call backward from within backward, with no loss.
        if is_in_backward():
            return
        if run.results.is_open and run.is_ours():
            run.results.add_loss(tensors)
            models.end_forward_pass()
            if run.survey:
                run.survey.on_backward()
        run.step("backward")

    def after_update(optimizer: Any, *_: object) -> None:
        if is_compiling():
            return
        first_optimizer[:] = first_optimizer or [id(optimizer)]
        if id(optimizer) == first_optimizer[0]:
            run.results.updates += 1
            run.step("optimizer")

    observe(torch().autograd, "backward", on_backward)
    sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(after_update)


def attach_to_loaders(run: Run) -> None:
    """At exit, PyTorch waits for each worker of a loader that persists, pins and is still there."""
    wait_s = 5

    def on_epoch(loader: Any) -> None:
        if loader.persistent_workers and loader.pin_memory:
            # A library keeps its loaders in cycles of references, which outlive any function.
            is_librarys = not sites.is_users(next(sites.callers()))
            if is_librarys or any(x is loader for x in vars(sys.modules["__main__"]).values()):
                run.exit_delays_s[id(loader)] = wait_s * loader.num_workers

    def next_batch(call: Callable[..., Any], iterator: Any) -> Any:
        batch = call(iterator)
        if run.results.is_open and iterator._num_yielded <= results.STEPS and run.is_ours():
            run.results.add_batch(batch)
        return batch

    observe(torch().utils.data.DataLoader, "__iter__", on_epoch)
    wrap(torch().utils.data.dataloader._BaseDataLoaderIter, "__next__", next_batch)


def attach(run: Run) -> None:
    models = Models(run)
    attach_to_training(run, models)
    attach_to_loaders(run)

    def on_replay(_graph: object) -> None:
        if run.survey:
            run.survey.replays_graphs = True
        if not models.is_inside:
            run.step("graph")

    observe(torch().cuda.CUDAGraph, "replay", on_replay)
    when_imported(
        "transformers.generation.utils",
        lambda x: wrap(x.GenerationMixin, "generate", models.generate),
    )
    when_imported(
        "transformers.generation.logits_process",
        lambda x: wrap(x.LogitsProcessorList, "__call__", models.process_logits),
    )
