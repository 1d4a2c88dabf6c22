"""A change: when it is worth a trial, and the edits that make it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Optional

from gpuscope_tune.patching.edits import Edit
from gpuscope_tune.patching.program import Program


@dataclass
class Change:
    """src/tune/change.hpp says what the fields mean."""

    name: str
    title: str
    share: float
    make_edits: Callable[[], list[Edit]]
    effect: str = "none"
    least_share: float = 0.03
    may_be_hidden: bool = False
    compiles: bool = False
    needs: list[str] = field(default_factory=list)
    brings: list[str] = field(default_factory=list)
    replaces: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    obstacle: Optional[str] = None

    def described(self) -> dict[str, Any]:
        places = dict.fromkeys(x.source.place(x.line) for x in self.edits)
        fields = {x: y for x, y in vars(self).items() if x not in ("make_edits", "edits")}
        return {**fields, "places": list(places)}


# It gives nothing for a program to which the change does not apply.
Trigger = Callable[[Program], Optional[Change]]
ALWAYS = 1.0  # The share of a switch that only debugging needs.
