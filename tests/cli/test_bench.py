"""`kiln bench`. No test depends on how long anything takes."""

import json
import os
from pathlib import Path

import pytest
from support import count_colours, kiln

CPU = ["--device=cpu", "--threads=1"]
SAMPLES = sorted(Path(os.environ.get("KILN_TEST_DATA", "missing")).glob("dnnmark/*.dnnmark"))
SOURCE = "n=4 c=6 h=9 w=8"

# Each layer on SOURCE, with an op of the forward pass, its output, and one of the backward pass.
LAYERS = [
    ("[Convolution]", "conv", [4, 32, 9, 8], "conv_transpose"),
    (
        "[Convolution] kernel_size=3 kernel_size_w=1 pad=0 stride_h=2 num_output=5 algo=fft",
        "conv",
        [4, 5, 4, 8],
        "conv_filter_grad",
    ),
    ("[Pooling]", "pool", [4, 6, 4, 4], "pool_grad"),
    (
        "[Pooling] pool_mode=avg_include_padding kernel_size=2 pad=1",
        "pool",
        [4, 6, 5, 5],
        "pool_grad",
    ),
    ("[Pooling] pool_mode=avg_exclude_padding pad=1", "pool", [4, 6, 5, 5], "pool_grad"),
    ("[LRN] local_size=3 alpha=.5", "lrn", [4, 6, 9, 8], "lrn_grad"),
    ("[Activation] activation_mode=tanh", "activation", [4, 6, 9, 8], "activation_grad"),
    ("[FullyConnected] num_output=7", "conv", [4, 7, 1, 1], "conv_filter_grad"),
    ("[Softmax]", "softmax", [4, 6, 9, 8], "reduce"),
    ("[Softmax] softmax_mode=instance softmax_algo=log", "log_softmax", [4, 432, 1, 1], "reduce"),
    ("[BatchNorm]", "batch_norm", [4, 432, 1, 1], "norm_grad"),
    ("[BatchNorm] batchnorm_mode=spatial", "batch_norm", [4, 6, 9, 8], "norm_sums"),
    ("[Dropout] dropout_probability=.25", "dropout", [4, 6, 9, 8], "dropout"),
    ("[Bypass]", "copy", [4, 6, 9, 8], "copy"),
]
CHAIN = f"""[DNNMark] run_mode=composed
    [Convolution] name=a previous_layer=null {SOURCE} propagation=false
    [Activation] name=b previous_layer=a
    [Pooling] name=c previous_layer=b
    [FullyConnected] previous_layer=c num_output=3
    [LRN] previous_layer=c"""
CLASSIFIER = """[net] width=8 height=8 channels=3 batch=8 subdivisions=2
    [convolutional] batch_normalize=1 filters=4 size=3 pad=1 activation=leaky
    [dropout] [connected] output=3 activation=linear [softmax]"""


def write(words, name="layers.dnnmark"):
    Path(name).write_text("\n".join(words.split()) + "\n")
    return name


def bench(*args):
    return kiln("bench", *args, *CPU, "--json=-").json


def steps(rows, layer):
    return [(row["op"], row["output"]) for row in rows if row["layer"] == layer]


def ops(rows, layer):
    return {op for op, _ in steps(rows, layer)}


def test_every_kind_of_layer_runs_both_ways():
    path = write("[DNNMark] run_mode=standalone " + " ".join(f"{x[0]} {SOURCE}" for x in LAYERS))
    forward, both = bench(path, "--check"), bench(path, "--train", "--check")
    assert (forward["work"], both["work"]) == ("forward", "forward and backward")
    assert (both["batch"], both["height"], both["width"]) == (4, 9, 8)
    assert all(check["passed"] for check in forward["checks"] + both["checks"])
    for number, (_, op, output, backward_op) in enumerate(LAYERS):
        assert (op, output) in steps(forward["checks"], number)
        assert {op, backward_op} <= ops(both["checks"], number)
    assert len(both["checks"]) >= len(forward["checks"]) + len(LAYERS)


def test_a_chain_follows_its_names_and_the_options():
    checks = bench(write(CHAIN), "--train", "--check", "--batch=2", "--size=12x7")["checks"]
    assert ("pool", [2, 32, 3, 6]) in steps(checks, 2)
    assert ("conv", [2, 3, 1, 1]) in steps(checks, 3)
    assert ("lrn", [2, 32, 3, 6]) in steps(checks, 4)
    assert ops(checks, 0) == {"conv", "conv_filter_grad"}


def test_no_propagation_within_a_chain_keeps_the_earlier_layers():
    path = write(CHAIN.replace("[LRN]", "[Convolution] propagation=false"))
    checks = bench(path, "--train", "--check")["checks"]
    assert ops(checks, 4) == {"conv", "conv_filter_grad"}
    assert "conv_filter_grad" in ops(checks, 0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[Pooling]", "[Poolng]", ":14: unknown section '[Poolng]'; did you mean '[Pooling]'?"),
        ("name=c", "name=c num_output=3", ":16: [Pooling]: unknown key 'num_output'"),
        ("name=c", "name", ":15: 'name' is neither"),
        ("n=4", "n=4.5", ":6: n=4.5 is not a whole number"),
        ("name=c", "name=c stride=0", ":16: stride=0 is not a whole number from 1"),
        ("name=c", "name=c pool_mode=min", ":16: pool_mode=min is not one of max, "),
        ("[LRN]", "[BatchNorm] epsilon=1e-6", ":21: epsilon=1e-6 is not a number from 1e-05"),
        ("[LRN]", "[Dropout] dropout_probability=1", ":20: dropout needs a probability"),
        ("previous_layer=b", "previous_layer=c", ":14: previous_layer=c names no earlier layer"),
        ("name=b", f"name=b {SOURCE}", ":11: a layer with n, c, h and w has its own input"),
        ("c=6", "", ":3: the layer needs all of n, c, h and w"),
        ("composed", "standalone", ":11: the layer needs all of n, c, h and w"),
        ("composed", "none", ":1: [DNNMark] needs run_mode"),
        ("[DNNMark] run_mode=composed", "", ":1: [DNNMark] must come once"),
        ("name=a", "name=a kernel_size=14", ":3: a 14x14 window does not fit"),
        ("name=c", "name=c kernel_size=12", ":14: a 12x12 window does not fit"),
        ("name=c", "name=c kernel_size=1 stride=5", ":14: a window of this pool lies wholly"),
        ("n=4", "n=2000000000", ":3: a tensor of 2000000000x6x9x8 is past the limit"),
    ],
)
def test_a_fault_gets_file_line_and_cause(old, new, message):
    path = write(CHAIN.replace(old, new))
    assert f"{path}{message}" in kiln("bench", path, *CPU, status=1).err


@pytest.mark.parametrize(
    "layer", ["[Bypass] n=2000 c=1000 h=1000 w=1", "[FullyConnected] n=1 c=500000 h=1 w=1"]
)
def test_terabytes_of_maps_or_weights_are_refused(layer):
    path = write("[DNNMark] run_mode=standalone " + f"{layer} " * 1000)
    assert "GB are free on cpu" in kiln("bench", path, *CPU, status=1).err


def test_a_word_that_dnnmark_ignores_gets_a_remark():
    path = write(f"[DNNMark] run_mode=standalone [Softmax] softmax_mode=pixel {SOURCE}")
    assert f"{path}:4: softmax_mode=pixel is ignored" in kiln("bench", path, *CPU).err


@pytest.mark.skipif(not SAMPLES, reason="needs DNNMark's samples in $KILN_TEST_DATA")
def test_dnnmarks_own_samples():
    for sample in SAMPLES:
        size = {"alexnet": 67, "VGG": 32, "fc_config": 1}.get(sample.stem, 8)
        assert bench(sample, "--train", "--batch=2", f"--size={size}")["batch"] == 2


def test_a_model_without_heads_runs_forward_and_backward():
    result = bench(write(CLASSIFIER, "classifier.cfg"), "--train", "--check")
    assert (result["work"], result["batch"]) == ("forward and backward", 4)
    assert {"norm_grad", "conv_filter_grad"} <= ops(result["checks"], 0)
    assert ops(result["checks"], 1) == {"dropout"}


def test_a_whole_training_step_passes_the_check():
    checks = bench("nano", "--train", "--size=64", "--batch=2", "--check")["checks"]
    assert {"yolo_loss", "update"} <= {check["op"] for check in checks if check["passed"]}


def test_kernels_as_table_json_picture_and_trace():
    options = ["--json=a.json", "--roofline=a.png", "--trace=trace.json"]
    table = kiln("bench", write(CHAIN), *CPU, *options).out
    result = json.loads(Path("a.json").read_text())
    kernels, roof = result["kernels"], result["roofline"]
    assert len(table.split("\n\n")[0].splitlines()) == 1 + len(kernels)
    assert kernels[0]["flops"] == 2 * (4 * 9 * 8) * (32 * 6 * 5 * 5)
    assert kernels[0]["bytes"] == 4 * ((4 * 9 * 8) * (6 + 32) + 32 * 6 * 5 * 5)
    for kernel in kernels:
        shares = {
            "compute": kernel["flops_per_second"] / roof["flops_per_second"],
            "memory": kernel["bytes_per_second"] / roof["bytes_per_second"],
        }
        assert kernel["roofline_share"] == pytest.approx(max(shares.values()), abs=1e-4)
        assert kernel["bound"] == max(shares, key=shares.get)
    assert count_colours("a.png") > 100

    events = [
        e for e in json.loads(Path("trace.json").read_text())["traceEvents"] if e["ph"] == "X"
    ]
    assert [event["args"] for event in events] == kernels
    assert events[1]["ts"] == pytest.approx(events[0]["dur"])


def test_a_comparison_allows_for_the_spread():
    path = write(CHAIN)
    old = bench(path, "--layers")
    for row in [old, *old["kernels"]]:
        row.update(ms=1e9, spread_ms=0)
    old["kernels"][0].update(ms=1e-9, spread_ms=1e9)
    # A negative spread outweighs that of the new run, however noisy it is.
    old["kernels"][1].update(ms=1e-9, spread_ms=-1e9)
    old["batch"] = 5
    Path("old.json").write_text(json.dumps(old))
    result = kiln("bench", path, *CPU, "--compare=old.json", "--json=new.json")
    comparison = json.loads(Path("new.json").read_text())["comparison"]
    assert comparison["verdict"] == "faster"
    assert [row["op"] for row in comparison["regressions"]] == ["pool"]
    assert "Slower:   1 of the 4 kernels" in result.out
    assert "old.json was measured with another batch" in result.err


@pytest.mark.parametrize(("text", "message"), [("{\n,", "old.json:2: "), ("[]", 'has no "ms"')])
def test_a_comparison_needs_a_result(text, message):
    Path("old.json").write_text(text)
    assert message in kiln("bench", "nano", "--compare=old.json", status=1).err
