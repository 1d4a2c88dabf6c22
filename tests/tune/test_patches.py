"""What each change makes of a script, given what a first run would have seen of it."""

import ast
import hashlib
import sys
import textwrap
from pathlib import Path

import pytest
from harness import ROOT, write
from tuned import apply_patch

sys.path.insert(0, str(ROOT / "src/tune/python"))
import gpuscope_patcher

AUTOCAST = 'with torch.autocast("cuda", dtype=torch.bfloat16):'
SWITCHES = {
    **dict.fromkeys(("anomaly", "deterministic", "cudnn.benchmark", "cudnn.deterministic"), False),
    **dict.fromkeys(("cudnn.enabled", "cudnn.tf32", "sdp.cudnn"), True),
    "matmul.tf32": False,
    "threads": 16,
}
DIAGNOSIS = {
    "time": [],
    "kernels": [],
    "ops": None,
    "phases": None,
    "summary": {"idle_share": 0, "launches_per_s": 0},
}


class Script:
    def __init__(self, source):
        contents = textwrap.dedent(source).lstrip("\n").encode() if type(source) is str else source
        self.path = write("train.py", contents).resolve()
        self.survey = {
            **{x: [] for x in ("models", "calls", "loaders", "optimizers", "inherited")},
            **dict.fromkeys(("shapes_vary", "compiles", "replays_graphs", "keeps_outputs"), False),
            "script": str(self.path),
            "files": {str(self.path): hashlib.sha256(contents).hexdigest()},
            "switches": dict(SWITCHES),
            "clean_ups": {"empty_cache": [], "collect": []},
            "precision": "fp32",
            "has_tf32": True,
            "library": None,
        }

    def site(self, name, **more):
        """Of the first call of that name."""
        calls = (x for x in ast.walk(ast.parse(self.path.read_bytes())) if type(x) is ast.Call)
        call = min((x for x in calls if ast.unparse(x.func).endswith(name)), key=lambda x: x.lineno)
        end = [call.end_lineno, call.end_col_offset]
        return {"file": str(self.path), "line": call.lineno, "end": end, "through": [], **more}

    def with_model(self, holder="model", path="", at="model", stack=("model",), backward=()):
        name = self.site(at, holder=holder, path=path, depth=0, is_global=False)
        facts = {"type": "torch.float32", "has_cudnn_layers": True, "has_attention": True}
        facts |= dict.fromkeys(("is_built_in", "is_layer", "is_pretrained", "has_own_state"), False)
        self.survey["models"] = [
            {"names": [name], "channels_first": [4], "can_be_compiled": True, **facts}
        ]
        forward = {"kind": "forward", "is_in_method": False, "has_grad": bool(backward)}
        forward |= dict.fromkeys(("is_direct", "gives_fp32", "gives_tensor"), True)
        self.survey["calls"] = [{**forward, "stack": list(map(self.site, stack))}]
        if backward:
            self.survey["calls"] += [{"kind": "backward", "stack": list(map(self.site, backward))}]
        return self

    def with_loader(self, **site):
        facts = {"workers": 0, "pins": False, "persists": False, "restarts": False}
        facts |= {"is_stream": False, "class": "Data", "methods": ["resample"], "fields": ["size"]}
        facts |= {"variables": ["crop"]}
        self.survey["loaders"] = [{"site": self.site("DataLoader") | site, **facts}]
        return self

    def with_parser(self, *switches):
        """Hugging Face's, which made arguments with these switches on."""
        site = self.site("parse_args_into_dataclasses", through=["parse_args_into_dataclasses"])
        given = dict.fromkeys(switches, True)
        self.survey["library"] = {"name": "trainer", "site": site, "switches": given}
        return self

    def ask(self, **more):
        request = {"survey": self.survey, "diagnosis": DIAGNOSIS, "cores": 16, "folder": "."}
        return gpuscope_patcher.answer(request | more)

    def obstacle(self, change):
        return next(x for x in self.ask()["changes"] if x["name"] == change)["obstacle"]

    def patched(self, *chosen, **variables):
        """As `git apply` leaves it, which must be as the trial ran it."""
        self.ask(chosen=chosen, variables=variables)
        apply_patch("diff")
        assert self.path.read_bytes() == Path("0").read_bytes()
        return self.path.read_bytes()

    def becomes(self, expected, *chosen, **variables):
        return self.patched(*chosen, **variables).decode() == textwrap.dedent(expected).lstrip("\n")


@pytest.mark.parametrize(
    ("start", "newline", "end", "encoding"),
    [
        ("", "\n", "\n", "utf-8"),
        ("", "\r\n", "\r\n", "utf-8"),
        ("", "\n", "", "utf-8"),
        ("", "\r\n", "", "utf-8-sig"),
        ("# coding: latin-1\n\f\n", "\n", "\n", "latin-1"),
    ],
)
def test_a_file_keeps_its_encoding_and_line_ends(start, newline, end, encoding):
    def saved(*lines):
        return (start + newline.join(lines) + end).encode(encoding)

    script = Script(saved("import torch", "é = DataLoader('größe')  # naïve")).with_loader()
    assert script.patched("tf32", "loader-workers") == saved(
        "import torch",
        'torch.set_float32_matmul_precision("high")',
        "é = DataLoader('größe', num_workers=8, persistent_workers=True)  # naïve",
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Adam(w)", "Adam(w, fused=True)"),
        ("Adam(w, fused=flag)", "Adam(w, fused=True)"),
        ("Adam(w,)", "Adam(w, fused=True)"),
        ("Adam(w, lr=(a if b else c))", "Adam(w, lr=(a if b else c), fused=True)"),
        ("Adam(x for x in w)", "Adam((x for x in w), fused=True)"),
        ("Adam(w, **options)", "Adam(w, **dict(options, fused=True))"),
        ("Adam(w, **a, lr=1, **b)", "Adam(w, lr=1, **dict({**a, **b}, fused=True))"),
        ("Adam(\n  w,  # (all)\n)", "Adam(\n  w,  # (all)\n  fused=True,\n)"),
        ("Adam(\n  w  # all,\n)", "Adam(\n  w, fused=True  # all,\n)"),
        ("wrap(Adam(f(w)), g())", "wrap(Adam(f(w), fused=True), g())"),
    ],
)
@pytest.mark.parametrize("has_columns", [True, False], ids=["3.11", "3.9"])
def test_an_argument_is_added_however_the_call_is_written(before, after, has_columns):
    script = Script(f"optimizer = {before}\n")
    site = script.site("Adam") | ({} if has_columns else {"end": None})
    facts = {"class": "torch.optim.adam.Adam", "fused": False, "foreach": None}
    script.survey["optimizers"] = [{"site": site, **facts}]
    assert script.becomes(f"optimizer = {after}\n", "fused-optimizer")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("  step()\n  gc.collect()  # why\n  empty_cache()\n", "  step()\n"),
        ("  gc.collect()\n  empty_cache()\n", "  pass\n"),
        ("  step(); gc.collect(); empty_cache()\n", "  step(); pass; pass\n"),
    ],
)
def test_clean_ups_go_from_the_loop_and_stay_outside_it(before, after):
    script = Script(f"while True:\n{before}gc.collect()\n")
    script.survey["clean_ups"] = {x: 2 * [script.site(x)] for x in ("collect", "empty_cache")}
    assert script.becomes(f"while True:\n{after}gc.collect()\n", "no-gc-collect", "no-empty-cache")


def test_autocast_spans_from_the_model_to_the_loss_and_the_model_is_prepared_before_the_loop():
    script = Script("""
        from torch import nn
        def main():
        \twith device:
        \t\tmodel = Net()
        \t\tfor x in data:
        \t\t\ty = model(x)

        \t\t\tloss = f(y,
        \t\t\t\tx)
        \t\t\tloss.backward()
        """).with_model(backward=["backward"])
    expected = f"""
        from torch import nn
        import torch
        def main():
        \twith device:
        \t\tmodel = Net()
        \t\tmodel.to(memory_format=torch.channels_last)
        \t\tmodel.compile()
        \t\tfor x in data:
        \t\t\t{AUTOCAST}
        \t\t\t\ty = model(x)

        \t\t\t\tloss = f(y,
        \t\t\t\t\tx)
        \t\t\tloss.backward()
        """
    assert script.becomes(expected, "compile", "bf16", "channels-last")


def test_a_sequential_is_compiled_through_its_forward_since_compile_skips_it():
    script = Script("import torch\nrun(agent)\n").with_model("agent.nets", "[1]", "run", ["run"])
    script.survey["models"][0]["is_built_in"] = True
    assert (
        script.patched("cuda-graphs")
        .splitlines()[1]
        .startswith(
            b"agent.nets[1]._compiled_call_impl = "
            b'torch.compile(agent.nets[1].forward, mode="reduce-overhead")  #'
        )
    )


def test_autocast_goes_around_a_function_that_computes_the_loss():
    source = (
        "import torch\ndef loss_of(x):\n  return f(model(x))\nwhile True:\n{}  loss.backward()\n"
    )
    script = Script(source.format("  loss = loss_of(x)\n"))
    script.with_model(stack=["loss_of", "model"], backward=["backward"])
    assert script.becomes(source.format(f"  {AUTOCAST}\n    loss = loss_of(x)\n"), "bf16")


def test_inference_gets_its_output_back_in_fp32():
    script = Script("import torch\nwhile True:\n    show(model(x).numpy())\n").with_model()
    after = f"import torch\nwhile True:\n    {AUTOCAST}\n        show(model(x).float().numpy())\n"
    assert script.becomes(after, "bf16")


def test_an_autocast_that_is_off_is_switched_on():
    source = "import torch\n{}\n    model(x)\n"
    script = Script(source.format("with accelerator.autocast():")).with_model()
    assert script.becomes(source.format(AUTOCAST), "bf16")


@pytest.mark.parametrize(
    ("gives_tensor", "call"), [(True, "model(x).float()"), (False, "in_fp32(model(x))")]
)
def test_outputs_that_numpy_gets_after_the_loop_stay_fp32(gives_tensor, call):
    source = "import torch\nfor x in data:\n  y = model(x)\n  f(y).backward()\ny[0].numpy()\n"
    script = Script(source).with_model(backward=["backward"])
    script.survey["calls"][0]["gives_tensor"] = gives_tensor
    patched = script.patched("bf16").decode()
    assert f"    y = {call}\n" in patched
    assert ("def in_fp32(" in patched) != gives_tensor


def test_an_evaluation_is_no_part_of_the_training_steps_autocast():
    source = (
        "import torch\nwhile True:\n  y = teacher(x)\n"
        "  log(y)\n  loss = model(x)\n  loss.backward()\n"
    )
    script = Script(source).with_model(backward=["backward"])
    calls = script.survey["calls"]
    calls.insert(0, {**calls[0], "has_grad": False, "stack": [script.site("teacher")]})
    assert b"    y = teacher(x).float()\n  log(y)\n" in script.patched("bf16")


def test_weights_cast_without_a_gradient_are_not_cached_for_the_loss():
    source = (
        "import torch\nwhile True:\n  loss = loss_of(x)\n"
        "  loss.backward()\ndef loss_of(x):\n  y = best(x)\n  return model(y)\n"
    )
    script = Script(source).with_model(stack=["loss_of", "model"], backward=["backward"])
    calls, stack = script.survey["calls"], [script.site("loss_of"), script.site("best")]
    calls.insert(0, {**calls[0], "has_grad": False, "stack": stack})
    assert b"cache_enabled=False):\n    loss = loss_of(x)" in script.patched("bf16")


@pytest.mark.parametrize(
    ("keeps", "end", "copies"),
    [(False, "", False), (True, "", True), (False, "model.eval()", True)],
)
def test_outputs_that_may_be_kept_are_copied_out_of_a_cuda_graph(keeps, end, copies):
    script = Script(f"import torch\nwhile True:\n  model(x).backward()\n{end}\n")
    script.with_model(backward=["backward"]).survey["keeps_outputs"] = keeps
    assert (b"\ncopy_outputs(model)\nwhile" in script.patched("cuda-graphs")) == copies


def test_a_model_is_no_longer_compiled_when_it_is_traced():
    script = Script("import torch\nmodel(x)\ntorch.onnx.export(model.cpu(), x)\n").with_model()
    expected = """
        import torch
        model.compile()
        model(x)
        for _module in model.modules():  # Tracing refuses compiled code.
            _module._compiled_call_impl = None
        torch.onnx.export(model.cpu(), x)
        """
    assert script.becomes(expected, "compile")


def test_a_model_whose_copy_would_call_the_original_is_not_compiled():
    script = Script("model(x)\nbest = copy.deepcopy(model)\n").with_model()
    assert script.obstacle("compile") is None
    script.survey["models"][0]["has_own_state"] = True
    assert script.obstacle("compile").startswith("the copy at train.py:2")


def test_weights_that_safetensors_saves_keep_their_layout():
    script = Script("model(x)\nsave_file(model.state_dict(), path)\n").with_model()
    assert "must be contiguous" in script.obstacle("channels-last")


def test_a_method_that_calls_its_layers_one_by_one_is_compiled():
    source = (
        "import torch\nclass M:\n"
        "{}  def training_step(self, x):\n    return self.b(self.a(x))\nfit()\n"
    )
    script = Script(source.format("")).with_model(
        at="fit", stack=["fit", "self.a"], backward=["fit"]
    )
    script.survey["models"] = 2 * [script.survey["models"][0] | {"is_layer": True}]
    script.survey["calls"][0]["is_in_method"] = True
    assert script.becomes(source.format("  @torch.compile\n"), "compile")


def test_an_attribute_is_prepared_before_its_loop_and_not_before_it_is_made():
    source = (
        "class S:\n  def run(self):\n    self.build()\n"
        "{}    while True:\n      self.step()\ns.run()\n"
    )
    script = Script(source.format("")).with_model("s.net", at="run", stack=["run"])
    names = script.survey["models"][0]["names"]
    names.append(names[0] | script.site("step", holder="self.net", depth=1))
    assert script.becomes(source.format("    self.net.compile()\n"), "compile")


def test_a_global_model_is_prepared_where_it_is_made():
    source = "model = Net()\n{}def predict(x):\n  return model(x)\n"
    script = Script(source.format("")).with_model()
    script.survey["models"][0]["names"][0]["is_global"] = True
    assert script.becomes(source.format("model.compile()\n"), "compile")


def test_no_string_is_indented():
    script = Script('import torch\nmodel("""a\nb""")\n').with_model()
    assert script.obstacle("bf16") == "indenting train.py:2 would change a string"


@pytest.mark.parametrize(("restarts", "more"), [(False, ""), (True, ", persistent_workers=True")])
def test_workers_that_pin_persist_only_for_short_epochs(restarts, more):
    script = Script("DataLoader(x)\n").with_loader()
    script.survey["loaders"][0] |= {"pins": True, "restarts": restarts}
    assert script.becomes(f"DataLoader(x, num_workers=8{more})\n", "loader-workers")


@pytest.mark.parametrize(
    ("is_stream", "in_loop", "added"),
    [
        (True, "pass", ", num_workers=1, persistent_workers=True"),
        (False, "batch.size()", ", num_workers=8, persistent_workers=True"),
        (False, "data.resample()", ", num_workers=8"),
        (False, "loader.dataset.size = 2", ", num_workers=8"),
        (False, "crop = 2", ", num_workers=8"),
        (False, "crop.sizes[0] += 2", ", num_workers=8"),
        (False, "other = crop", ", num_workers=8, persistent_workers=True"),
        (True, "data.resample()", ""),
    ],
)
def test_workers_neither_repeat_a_stream_nor_keep_an_old_dataset(is_stream, in_loop, added):
    source = f"data.size = 1\nloader = DataLoader(data{{}})\nwhile True:\n  {in_loop}\n"
    script = Script(source.format("")).with_loader()
    script.survey["loaders"][0]["is_stream"] = is_stream
    if added:
        assert script.becomes(source.format(added), "loader-workers")
    else:
        assert "loader-workers" not in [x["name"] for x in script.ask()["changes"]]


def test_a_dataset_that_caches_its_items_gets_no_workers():
    source = "class Data:\n  def __getitem__(self, i):\n    self.seen[i] = 1\nDataLoader(Data())\n"
    assert "cache" in Script(source).with_loader().obstacle("loader-workers")


def test_what_a_library_makes_is_not_edited():
    script = Script("DataLoader()\n").with_loader(through=["make_loader"])
    assert script.obstacle("loader-workers") == "a library makes the DataLoader, and not the script"


@pytest.mark.parametrize(
    ("library", "call", "through", "after"),
    [
        ("trainer", "TrainingArguments", [], "a = TrainingArguments(bf16=True)\n"),
        ("lightning", "Trainer", [], 'a = Trainer(precision="bf16-mixed")\n'),
        (
            "trainer",
            "parse_args_into_dataclasses",
            ["parse_args_into_dataclasses"],
            'import sys\nsys.argv += ["--bf16=True"]\na = parse_args_into_dataclasses()\n',
        ),
    ],
)
def test_a_library_that_runs_the_loop_gets_its_own_argument(library, call, through, after):
    script = Script(f"a = {call}()\nmodel()\n").with_model()
    script.survey["library"] = {"name": library, "site": script.site(call, through=through)}
    assert script.becomes(f"{after}model()\n", "bf16")


@pytest.mark.parametrize(
    ("library", "switch", "change", "value"),
    [
        ("trainer", "torch_empty_cache_steps", "no-empty-cache", None),
        ("trainer", "full_determinism", "no-determinism", False),
        ("lightning", "deterministic", "no-determinism", False),
        ("lightning", "detect_anomaly", "no-anomaly-detection", False),
    ],
)
def test_a_switch_that_a_library_gets_in_a_dictionary_is_overridden(library, switch, change, value):
    script = Script("Arguments(**config)\n")
    site = script.site("Arguments")
    script.survey["library"] = {"name": library, "site": site, "switches": {switch: True}}
    script.survey["switches"] |= {"anomaly": True, "deterministic": True}
    assert script.becomes(f"Arguments(**dict(config, {switch}={value}))\n", change)


def test_a_flag_that_no_other_flag_can_take_back_is_named_as_such():
    script = Script("parse_args_into_dataclasses()\n")
    script.with_parser("torch_empty_cache_steps")
    assert script.obstacle("no-empty-cache") == "the command line gives it, so take it out there"


@pytest.mark.parametrize(
    ("words", "after"), [("argv", "(argv or sys.argv[1:])"), ("args=argv[1:]", "args=argv[1:]")]
)
def test_flags_are_added_to_the_words_that_the_parser_is_given(words, after):
    script = Script(f"import sys\nparse_args_into_dataclasses({words})\nmodel()\n").with_model()
    script.with_parser("full_determinism")
    script.survey["switches"]["deterministic"] = True
    flags = '["--full_determinism=False"] + ["--bf16=True"]'
    expected = f"import sys\nparse_args_into_dataclasses({after} + {flags})\nmodel()\n"
    assert script.becomes(expected, "no-determinism", "bf16")


def test_the_scripts_own_empty_cache_goes_although_a_flag_stays():
    script = Script("parse_args_into_dataclasses()\nwhile True:\n  step()\n  empty_cache()\n")
    script.with_parser("torch_empty_cache_steps")
    script.survey["clean_ups"]["empty_cache"] = 2 * [script.site("empty_cache")]
    assert b"empty_cache" not in script.patched("no-empty-cache")


def test_switches_are_taken_out_where_the_script_sets_them():
    script = Script("""
        import torch
        torch.backends.cudnn.enabled = False
        torch.use_deterministic_algorithms(True, warn_only=True)
        torch.backends.cuda.enable_flash_sdp(False)
        load(attn_implementation="eager")
        Trainer(detect_anomaly=True, deterministic=True)
        set_seed(0, deterministic=True)
        with torch.autograd.detect_anomaly():
            pass
        """)
    script.survey["switches"] |= {"anomaly": True, "deterministic": True, "cudnn.enabled": False}
    expected = """
        import torch
        load(attn_implementation="sdpa")
        Trainer(detect_anomaly=False, deterministic=False)
        set_seed(0, deterministic=False)
        with torch.autograd.set_detect_anomaly(False):
            pass
        """
    chosen = ("cudnn", "no-determinism", "no-anomaly-detection", "fused-attention")
    assert script.becomes(expected, *chosen)


def test_variables_are_set_before_any_library_is_imported():
    start = '#!/usr/bin/env python\n"""Doc."""\nfrom __future__ import annotations\nimport sys\n'
    script = Script(f'{start}import torch, os\nos.environ["A"] = "1"\nos.environ["Z"] = "1"\n')
    script.survey["inherited"] = ["B"]
    added = 'import os\nos.environ.pop("B", None)\nos.environ["C"] = "x"\n'
    expected = f'{start}{added}import torch, os\nos.environ["Z"] = "1"\n'
    assert script.becomes(expected, A=None, B=None, C="x")


def test_a_script_that_was_edited_meanwhile_is_not_patched():
    script = Script("import torch\n")
    write("train.py", "import torch, os\n")
    with pytest.raises(gpuscope_patcher.Unpatchable, match="has changed since the first run"):
        script.ask()
