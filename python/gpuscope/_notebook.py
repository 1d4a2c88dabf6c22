"""What differs within IPython and Jupyter."""

from __future__ import annotations

import html
import sys
from typing import Any


def shell() -> Any:
    """None outside IPython."""
    ipython = sys.modules.get("IPython")
    return getattr(ipython, "get_ipython", lambda: None)()


def names_of_cells() -> dict[str, str]:
    """By the names of the files that their code is compiled under, as tracebacks give them."""
    counts = getattr(getattr(shell(), "compile", None), "_filename_map", {})
    return {file: f"Cell In[{count}]" for file, count in counts.items()}


def display(diagnosis: Any, notes: list[str]) -> bool:
    """False where there is no notebook to show it in."""
    if getattr(shell(), "kernel", None) is None:
        return False
    paragraphs = "".join(f"<div>{html.escape(x)}</div>" for x in notes)
    forms = {
        "text/plain": "\n".join([diagnosis.headline, *notes]),
        "text/html": diagnosis._repr_html_() + paragraphs,
    }
    shell().display_pub.publish(forms)
    return True
