"""What operators add to other findings: formulas, loops, hidden reads and anomaly mode."""

import pytest
from harness import found
from simulated_torch import ELEMENTWISE, MATMUL, looping

LINE = "train.py(20): step"
PACKAGES = "/env/site-packages"
LARGE = "fp32[8192,8192]"


def first_finding(gpuscope, cause, step, *arguments, **options):
    finding = gpuscope.analyze(looping(step, *arguments, **options).save())["findings"][0]
    assert (finding["cause"], finding["where"]["line"]) == (cause, 20)
    return finding


def chain(run, names, *frames, inputs=LARGE):
    with run.at(LINE, *frames):
        for name in names.split() * 2:
            run.op(name, inputs, 140, ELEMENTWISE)


@pytest.mark.parametrize(
    ("names", "fix"),
    [
        ("one_hot log_softmax mul sum", "F.cross_entropy with the classes' indices"),
        ("one_hot mul", "in place of a one-hot tensor"),
        ("mean sub pow rsqrt mul", "F.layer_norm"),
        ("pow mean rsqrt mul", "F.rms_norm"),
        ("pow add tanh mul", 'F.gelu(x, approximate="tanh")'),
        ("div erf mul", "F.gelu"),
        ("softplus tanh mul", "F.mish"),
        ("exp sum log", "torch.logsumexp"),
        ("exp sum div", "F.softmax"),
        ("sigmoid log rsub", "F.binary_cross_entropy_with_logits"),
        ("sigmoid mul", "F.silu"),
    ],
)
def test_a_formula_that_has_an_operator(gpuscope, names, fix):
    assert fix in first_finding(gpuscope, "memory-bound", chain, names)["fix"]


@pytest.mark.parametrize(("other", "all_pairs"), [("fp32[8192,1,64]", True), (LARGE, False)])
def test_cosine_similarity_is_a_matmul_only_for_all_pairs(gpuscope, other, all_pairs):
    def step(run):
        with run.at(LINE), run.calling("cosine_similarity", f"{LARGE} {other}"):
            for name in ("div", "mul", "abs"):
                run.op(name, LARGE, 130, ELEMENTWISE)

    assert ("F.normalize" in first_finding(gpuscope, "memory-bound", step)["fix"]) == all_pairs


@pytest.mark.parametrize("names", ["sigmoid mul add", "exp sum cos div", "pow rsqrt", "tanh mul"])
def test_another_formula_is_only_fused(gpuscope, names):
    assert first_finding(gpuscope, "memory-bound", chain, names)["fix"].startswith("Fuse them")


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("sub", "torch.cdist"),
        ("mul", "torch.einsum"),
        ("eq", "searchsorted"),
        ("bitwise_and", "flattened masks"),
    ],
)
def test_all_pairs_are_written_out_to_be_summed(gpuscope, name, fix):
    def step(run, inputs):
        with run.at(LINE):
            run.op(name, inputs, 70, ELEMENTWISE)
        chain(run, "abs sum")

    assert fix in first_finding(gpuscope, "memory-bound", step, "fp32[8192,1] fp32[8192]")["fix"]
    assert fix not in first_finding(gpuscope, "memory-bound", step, f"{LARGE} fp32[8192]")["fix"]


@pytest.mark.parametrize(
    ("frame", "fix"),
    [
        ("torch/optim/adam.py(9): step", "fused=True"),
        ("transformers/activations.py(9): forward", "gelu_pytorch_tanh"),
        ("transformers/trainer.py(9): train", "TrainingArguments(torch_compile=True)"),
        ("lightning/pytorch/trainer/trainer.py(9): fit", "before trainer.fit"),
        ("transformers/generation/utils.py(9): generate", 'cache_implementation="static"'),
        ("torch/_dynamo/eval_frame.py(9): compile_wrapper", "Remove what breaks the graph"),
    ],
)
def test_advice_in_a_librarys_terms(gpuscope, frame, fix):
    finding = first_finding(gpuscope, "memory-bound", chain, "tanh mul", f"{PACKAGES}/{frame}")
    assert fix in finding["fix"]


def test_a_chain_in_fp64(gpuscope):
    finding = first_finding(gpuscope, "memory-bound", chain, "abs neg", inputs="fp64[8192,4096]")
    assert finding["fix"].startswith("Cast that tensor to float32")


def loop(run, name, *frames, sizes=1, in_layers=False):
    for at in range(100):
        with run.at(LINE, *frames, *[f"nn.Module: Layer_{at}"] * in_layers):
            size = 8 + at % sizes
            run.pause(15)
            run.op(name, f"fp32[{size},8] fp32[8,8]", 2, MATMUL if name == "mm" else ELEMENTWISE)


@pytest.mark.parametrize(
    ("name", "frames", "sizes", "fix"),
    [
        ("add", (), 1, "by broadcasting"),
        ("add", (), 9, "torch._foreach_lerp_"),
        ("norm", (), 9, "torch._foreach_norm"),
        ("mm", (), 1, "stack its tensors"),
        ("mm", (), 9, "stack the tensors of equal shape"),
        ("index", (), 1, "over a tensor of indices"),
        ("lstm_cell", (), 1, "nn.LSTM"),
        ("lstm", (), 1, "cuDNN does not run this RNN"),
        ("torchvision::nms", (), 1, "batched_nms"),
        ("add", ("torch/optim/sgd.py(9): step",), 1, "foreach=True"),
        ("add", ("torch/autograd/functional.py(9): jacobian",), 1, "jacrev"),
    ],
)
def test_a_python_loop_that_has_a_batched_form(gpuscope, name, frames, sizes, fix):
    finding = first_finding(gpuscope, "launch-bound", loop, name, *frames, sizes=sizes)
    assert fix in finding["fix"]
    assert "100 times a step" in finding["evidence"]


def test_a_models_layers_are_no_python_loop(gpuscope):
    finding = first_finding(gpuscope, "launch-bound", loop, "add", in_layers=True)
    assert finding["fix"].startswith("Replay the step as a CUDA graph")


def reading(run, name, *frames, reads=20, kernel_us=50):
    for _ in range(reads):
        with run.at("train.py(1): body"):
            run.op("mine::work", "", kernel_us)
        with run.at(LINE, *frames), run.calling(name):
            run.read()
        run.pause(20)


@pytest.mark.parametrize(
    ("name", "frame", "fix"),
    [
        ("item", "torch/distributions/normal.py", "set_default_validate_args(False)"),
        ("item", "torchmetrics/checks.py", "Build the metric with validate_args=False"),
        ("item", "transformers/debug_utils.py", "underflow_overflow"),
        ("item", "torch/amp/grad_scaler.py", "needs no scaler"),
        ("index", None, "torch.where(mask, a, b)"),
        ("bincount", None, "a tensor of fixed size"),
        ("repeat_interleave", None, "output_size"),
        ("linalg_inv", None, "inv_ex"),
        ("item", None, "total += loss.detach()"),
        ("is_nonzero", None, "Replace the condition"),
        ("to", None, "Make such tensors once"),
    ],
)
def test_a_hidden_read(gpuscope, name, frame, fix):
    frames = [f"{PACKAGES}/{frame}(9): check"] if frame else []
    assert fix in first_finding(gpuscope, "sync-stall", reading, name, *frames)["fix"]
    rare = looping(reading, name, *frames, reads=1, kernel_us=20_000)
    assert found(gpuscope.analyze(rare.save())) == []


def test_a_read_of_the_trainers_own(gpuscope):
    def step(run):
        with run.within(LINE, "python_function"):
            run.pause(1)
            trainer = f"{PACKAGES}/transformers/trainer.py(9): train"
            with run.within(trainer, "python_function"):
                reading(run, "item", trainer)

    assert "logging_nan_inf_filter=False" in first_finding(gpuscope, "sync-stall", step)["fix"]


def test_anomaly_detection_shows_in_its_checks_of_the_gradients(gpuscope):
    def step(run, in_backward):
        def check():
            run.op("_is_any_true", "bool[8192]", 3)
            with run.calling("item"):
                run.read()
            run.pause(60)

        for _ in range(20):
            forward = run.numbered()
            with run.at(LINE):
                run.op("mine::work", "", 50, **forward)
                if not in_backward:
                    check()
            with run.differentiating("WorkBackward0", forward):
                run.op("mine::gradient", "", 50)
                if in_backward:
                    check()

    finding = gpuscope.analyze(looping(step, True).save())["findings"][0]
    assert finding["cause"] == "debug-setting"
    assert "set_detect_anomaly" in finding["fix"]
    assert "debug-setting" not in found(gpuscope.analyze(looping(step, False).save()))


def test_an_eager_jax_loop_is_to_be_jitted_first(gpuscope):
    run = looping(loop, "add")
    # An export of JAX's run has its allocator and its names.
    run.events.append({"ph": "M", "cat": "gpuscope_run", "name": "run", "pid": 1, "args": {}})
    block = {"Device Type": 1, "Device Id": 0, "Addr": 64, "Bytes": 64, "Allocator": "xla"}
    place = {"pid": 100, "tid": 100, "ts": 1000}
    run.events.append({"ph": "i", "name": "[memory]", **place, "args": block})
    run.event("user_annotation", "XlaModule", 1000, 1)
    assert gpuscope.analyze(run.save())["findings"][0]["fix"].startswith(
        "Put the whole step under one jax.jit"
    )
