"""ONNX's own node tests. Each gives the right result or is refused with a message."""

import copy
import re
import subprocess
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from support import KILN, SANITIZED

MANUAL = Path(__file__).parents[2] / "docs" / "onnx.md"
# A case has the opset in which its op last changed, so it means the same in any later one.
OLDEST_OPSET = 9
# These take the logarithm of a sum that has rounded to 1. ONNX Runtime fails them too.
UNATTAINABLE = re.compile("test_logsoftmax_small_log_probability_float(32|64)_.*_expanded")


def as_array(value):
    """None for a sequence or an empty optional."""
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else None


def with_one_input(case, most_variables):
    """Kiln runs models of one NCHW input, so the first real operands are cut out of that, and the
    others become constants."""
    model = copy.deepcopy(case.model)
    graph, values = model.graph, [np.zeros(1, np.float32)]
    nodes = [helper.make_node("Reshape", ["all", "flat shape"], ["flat"])]
    constants = {"flat shape": np.array([-1])}
    for opset in model.opset_import:
        opset.version = max(opset.version, OLDEST_OPSET)
    inputs = []
    for declared, given in zip(graph.input, case.data_sets[0][0], strict=True):
        name, array = declared.name, as_array(given)
        if array is None or not declared.type.HasField("tensor_type"):
            inputs.append(declared)
        elif (
            array.dtype in (np.float32, np.float16) and array.size and len(values) <= most_variables
        ):
            start = sum(map(len, values))
            constants[f"{name} places"] = start + np.arange(array.size).reshape(array.shape)
            values.append(array.astype(np.float32).ravel())
            to = declared.type.tensor_type.elem_type
            nodes.append(helper.make_node("Gather", ["flat", f"{name} places"], [f"{name} f32"]))
            nodes.append(helper.make_node("Cast", [f"{name} f32"], [name], to=to))
        else:
            constants[name] = array
    x = np.concatenate(values).reshape(1, 1, 1, -1)
    inputs.append(helper.make_tensor_value_info("all", onnx.TensorProto.FLOAT, x.shape))
    stored = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    graph.CopyFrom(
        helper.make_graph(
            [*nodes, *graph.node], "case", inputs, graph.output, [*stored, *graph.initializer]
        )
    )
    return model, x, len(values) - 1


def refusal_of(case, model, x):
    """Checks every output, and returns None; or returns the message that refused one."""
    np.save("x.npy", x)
    outputs = list(copy.deepcopy(model).graph.output)
    for declared, given in zip(outputs, case.data_sets[0][1], strict=True):
        del model.graph.output[:]
        model.graph.output.append(declared)
        Path("case.onnx").write_bytes(model.SerializeToString())
        options = ["--input=x.npy", "--output=y.npy", "--device=cpu", "--threads=1"]
        done = subprocess.run([KILN, "run", "case.onnx", *options], capture_output=True, text=True)
        if done.returncode:
            assert (done.returncode, done.stderr.count("\n")) == (1, 1), (case.name, done.stderr)
            assert done.stderr.startswith("kiln: case.onnx: "), (case.name, done.stderr)
            return done.stderr
        expected, actual = np.atleast_1d(as_array(given)).astype(np.float32), np.load("y.npy")
        assert actual.shape == expected.shape, case.name
        np.testing.assert_allclose(actual, expected, case.rtol, case.atol, err_msg=case.name)
    return None


def refusal_in_every_form(case):
    """Tries the case with all real operands variable, with only the first, and with none."""
    refusals, tried = [], None
    for most_variables in [99, 1, 0]:
        model, x, variables = with_one_input(case, most_variables)
        if variables != tried:
            refusals.append(refusal_of(case, model, x))
        tried = variables
        if holds_in_every_form(refusals[-1] or ""):
            break
    return refusals[-1] if all(refusals) else None


def holds_in_every_form(refusal):
    ops = refusal.partition("these ops: ")[2]
    lacks_an_op = ops and not all("constants" in op for op in ops.split(", "))
    return lacks_an_op or "does not support tensors of" in refusal


def claimed_ops():
    table = MANUAL.read_text().partition("## Ops")[2].partition("\n## ")[0]
    rows = [row.split("|")[2] for row in table.splitlines() if row.startswith("| ")]
    return {op for row in rows for op in re.findall(r"`([A-Z]\w+)`", row)}


# What docs/onnx.md says that Kiln lacks, within the ops that it has.
LIMITS = [
    "does not support tensors of",
    "does not support this cast",
    "cannot compute with an empty tensor",
    "but for constants",
    "optional",
    "training mode",
    "over 1 or 2 axes",
    "inputs, but Kiln runs models of one",
    "outside the range of",
    "does not run this op on",
    "mode=cubic",
    "mode=tf_crop_and_resize",
    "keep_aspect_ratio_policy=",
    "antialias=1",
    "runtimes disagree",
    "select_last_index=1",
]


def test_node_tests_pass_or_are_refused_for_a_stated_limit():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    claimed = claimed_ops()
    passed, ops_passed, unexplained = 0, Counter(), {}
    for number, case in enumerate(cases):
        ops = {node.op_type for node in case.model.graph.node}
        if UNATTAINABLE.match(case.name) or (SANITIZED and not ops <= claimed and number % 20):
            continue
        refusal = refusal_in_every_form(case)
        if not refusal:
            passed += 1
            ops_passed.update(ops)
        elif ops <= claimed and not any(limit in refusal for limit in LIMITS):
            unexplained[case.name] = refusal
    assert not unexplained
    assert set(ops_passed) == claimed
    stated = re.search(r"passes (\S+) of the (\S+) node tests", MANUAL.read_text()).groups()
    assert stated == (f"{passed:,}", f"{len(cases):,}")
