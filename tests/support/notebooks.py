"""Notebooks, run by a real Jupyter kernel."""

import json

import pytest
from harness import ROOT


def executed(python, cells, env=None):
    """The outputs of each cell."""
    nbclient, nbformat = (pytest.importorskip(x) for x in ("nbclient", "nbformat"))
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, allow_errors=True).execute(env=python.command("", env)["env"])
    return [cell["outputs"] for cell in notebook["cells"]]


def check_the_example(python, env=None):
    cells = json.loads((ROOT / "examples/profile.ipynb").read_text())["cells"]
    code = ["".join(x["source"]) for x in cells if x["cell_type"] == "code"]
    outputs = executed(python, code, env)
    assert [x for cell in outputs for x in cell if x["output_type"] == "error"] == []
    assert outputs[2][0]["data"]["text/plain"] == "('host-stall', 'Cell In[2]', 3)"
    assert "times as fast" in outputs[3][-1]["text"]
    assert sum(x.get("name") != "stderr" for x in outputs[4]) == 1
