"""Which Trainer of Hugging Face or Lightning runs the loop, and where it got its arguments."""

from collections.abc import Callable
from typing import Any, Optional

from gpuscope_tune.trial import sites
from gpuscope_tune.trial.wrapping import LIGHTNING, observe, when_imported, wrap

# The arguments that a change may take back.
SWITCHES = (
    "torch_empty_cache_steps",
    "full_determinism",
    "detect_anomaly",
    "deterministic",
    "benchmark",
)


class Trainers:
    def __init__(self) -> None:
        # Each is kept with its object, so that no other gets its id.
        self.made: dict[int, tuple[object, dict[str, Any]]] = {}
        self.library: Optional[dict[str, Any]] = None
        self.planned_steps: Callable[[], Any] = lambda: None
        self.trains = False

    def attach(self) -> None:
        when_imported(
            "transformers.training_args",
            lambda x: observe(x.TrainingArguments, "__post_init__", self.on_training_arguments),
        )
        when_imported("transformers.trainer", lambda x: observe(x.Trainer, "train", self.on_train))
        for name in LIGHTNING:
            when_imported(name, self.attach_to_lightning)

    def attach_to_lightning(self, module: Any) -> None:
        wrap(module.Trainer, "__init__", self.around_lightning)
        observe(module.Trainer, "fit", self.on_fit)
        for name in ("predict", "test", "validate"):
            observe(module.Trainer, name, lambda x, /, *_, **__: self.use(x, trains=False))

    def note(self, made: object, name: str, arguments: dict[str, Any]) -> None:
        switches = {x: bool(arguments[x]) for x in SWITCHES if arguments.get(x) is not None}
        library = {"name": name, "site": sites.calling_site(passes_on=True), "switches": switches}
        self.made[id(made)] = made, library
        self.library = self.library or library

    def use(self, made: object, trains: bool) -> None:
        if id(made) in self.made and (trains or not self.trains):
            self.library, self.trains = self.made[id(made)][1], trains

    def on_training_arguments(self, arguments: Any) -> None:
        self.note(arguments, "trainer", vars(arguments))

    def on_train(self, trainer: Any, /, *_: object, **__: object) -> None:
        self.use(trainer.args, trains=True)
        self.planned_steps = lambda: trainer.state.max_steps

    def around_lightning(
        self, build: Callable[..., Any], trainer: Any, /, *more: Any, **options: Any
    ) -> None:
        build(trainer, *more, **options)
        self.note(trainer, "lightning", options)

    def on_fit(self, trainer: Any, /, *_: object, **__: object) -> None:
        self.use(trainer, trains=True)
        self.planned_steps = lambda: trainer.max_steps if trainer.max_steps > 0 else None
