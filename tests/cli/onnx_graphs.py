"""Small ONNX networks, spelt as PyTorch's exporters spell the real ones."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from support import kiln

CLASSES = 5


class Net:
    """net.Relu(x) adds a node and returns its output. Operands that are not names are constants."""

    def __init__(self, opset=17, seed=0):
        self.opset, self.random = opset, np.random.default_rng(seed)
        self.nodes, self.constants = [], []

    def name_of(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, op):
        def add(*operands, outputs=1, **attributes):
            names = [f"{op}{len(self.nodes)}.{i}" for i in range(outputs)]
            inputs = [self.name_of(operand) for operand in operands]
            self.nodes.append(helper.make_node(op, inputs, names, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def weights(self, *shape):
        return self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape)

    def conv(self, x, inputs, outputs, size=1, stride=1, group=1, pad=None):
        filters = self.weights(outputs, inputs // group, size, size) * 1.5
        pads, strides = [size // 2 if pad is None else pad] * 4, [stride] * 2
        bias = self.weights(outputs) / 4
        return self.Conv(x, filters, bias, pads=pads, strides=strides, group=group)

    def silu(self, x):
        return self.Mul(x, self.Sigmoid(x))

    def length(self, x, axis):
        return self.Gather(self.Shape(x), axis)

    def save(self, path, outputs, shape=(1, 3, 64, 64), metadata=None, dtype=TensorProto.FLOAT):
        outputs = [outputs] if isinstance(outputs, str) else outputs
        graph = helper.make_graph(
            self.nodes,
            "net",
            [helper.make_tensor_value_info("x", dtype, shape)],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            self.constants,
        )
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        helper.set_model_props(model, metadata or {})
        onnx.save(model, path)
        return path


def classify(net, x, channels):
    pooled = net.Flatten(net.GlobalAveragePool(x))
    hidden = net.Relu(net.Gemm(pooled, net.weights(24, channels), net.weights(24), transB=1))
    return net.Gemm(hidden, net.weights(CLASSES, 24), net.weights(CLASSES), transB=1)


def resnet(net):
    def normalised(x):
        return net.BatchNormalization(x, *net.random.uniform(0.5, 1, (4, 32)))

    x = net.Relu(net.conv("x", 3, 16, 7, 2))
    x = net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    branch = normalised(net.conv(net.Relu(net.conv(x, 16, 32, 3, 2)), 32, 32, 3))
    x = net.Relu(net.Add(branch, normalised(net.conv(x, 16, 32, 1, 2))))
    return classify(net, net.Relu(net.Add(net.conv(x, 32, 32, 3), x)), 32)


def mobilenet(net):
    def hard_sigmoid(x):
        return net.HardSigmoid(x, alpha=1 / 6)

    def relu6(x):
        return net.Clip(x, 0.0, 6.0)

    x = net.HardSwish(net.conv("x", 3, 16, 3, 2))
    x = relu6(net.conv(x, 16, 16, 3, group=16))
    x = net.conv(x, 16, 24)
    x = net.Mul(x, hard_sigmoid(x))
    x = net.conv(x, 24, 24, 5, 2, group=24)
    x = net.Div(net.Mul(x, relu6(net.Add(x, 3.0))), 6.0)
    squeezed = net.Relu(net.conv(net.ReduceMean(x, axes=[2, 3]), 24, 8))
    x = net.conv(net.Mul(hard_sigmoid(net.conv(squeezed, 8, 24)), x), 24, 32)
    return classify(net, net.Mul(net.Div(relu6(net.Add(x, 3.0)), 6.0), x), 32)


def efficientnet(net):
    """With TensorFlow's padding, which is worked out from the map's size."""

    def padding(x, axis):
        length = net.length(x, axis)
        half = net.Ceil(net.Div(net.Cast(length, to=TensorProto.FLOAT), 2.0))
        reach = net.Add(net.Mul(net.Cast(half, to=TensorProto.INT64), 2), 1)
        total = net.Unsqueeze(net.Clip(net.Sub(reach, length), 0), [0])
        before = net.Div(total, 2)
        return before, net.Sub(total, before)

    (top, bottom), (left, right) = padding("x", 2), padding("x", 3)
    x = net.Pad("x", net.Concat([0, 0], top, left, [0, 0], bottom, right, axis=0))
    trunk = net.silu(net.conv(x, 3, 16, 3, 2, pad=0))
    x = net.silu(net.conv(net.silu(net.conv(trunk, 16, 48)), 48, 48, 5, group=48))
    squeezed = net.silu(net.conv(net.GlobalAveragePool(x), 48, 4))
    x = net.conv(net.Mul(x, net.Sigmoid(net.conv(squeezed, 4, 48))), 48, 16)
    x = net.conv(net.Add(x, trunk), 16, 32)
    return classify(net, net.Mul(x, net.Tanh(net.Softplus(x))), 32)


def attend(net, x):
    """YOLO11's attention, with two heads on 32 channels."""
    heads = net.Reshape(net.conv(x, 32, 64), [0, 2, 32, -1])
    query, key, value = net.Split(heads, [8, 8, 16], axis=2, outputs=3)
    scores = net.Mul(net.MatMul(net.Transpose(query, perm=[0, 1, 3, 2]), key), 0.35)
    mixed = net.MatMul(value, net.Transpose(net.Softmax(scores), perm=[0, 1, 3, 2]))
    return net.Add(x, net.Reshape(mixed, net.Shape(x)))


def pyramid(net):
    """Maps of 32 channels, by their strides."""
    x = net.silu(net.conv(net.silu(net.conv("x", 3, 16, 6, 2, pad=2)), 16, 32, 3, 4))
    kept, half = net.Split(x, [16, 16], axis=1, outputs=2)
    deeper = net.Add(half, net.silu(net.conv(half, 16, 16, 3)))
    fine = net.silu(net.conv(net.Concat(kept, half, deeper, axis=1), 48, 32))
    x = net.silu(net.conv(fine, 32, 32, 3, 2))
    pooled = net.MaxPool(x, kernel_shape=[5, 5], pads=[2] * 4)
    coarse = attend(net, net.conv(net.Concat(x, pooled, axis=1), 64, 32))
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    raised = net.Resize(coarse, "", [1.0, 1, 2, 2], **modes)
    return {8: net.silu(net.conv(net.Concat(raised, fine, axis=1), 64, 32)), 16: coarse}


def grid_of(net, x):
    """The column and the row of each cell, as 2 x cells."""
    sides = [net.Cast(net.length(x, axis), to=TensorProto.FLOAT) for axis in (3, 2)]
    columns, rows = (net.Range(0.0, side, 1.0) for side in sides)
    size = net.Shape(x, start=2)
    planes = net.Expand(columns, size), net.Expand(net.Unsqueeze(rows, [1]), size)
    return net.Concat(*(net.Reshape(plane, [1, -1]) for plane in planes), axis=0)


def yolov8(net, batch=0):
    raws, centres, strides = [], [], []
    for stride, x in pyramid(net).items():
        raws.append(net.Reshape(net.conv(x, 32, 16 + CLASSES), [batch, 16 + CLASSES, -1]))
        centres.append(net.Add(grid_of(net, x), 0.5))
        value = numpy_helper.from_array(np.float32([stride]))
        strides.append(net.ConstantOfShape(net.Shape(centres[-1], start=1), value=value))
    bins, classes = net.Split(net.Concat(*raws, axis=2), [16, CLASSES], axis=1, outputs=2)
    bins = net.Transpose(net.Reshape(bins, [batch, 4, 4, -1]), perm=[0, 2, 1, 3])
    reach = net.Conv(net.Softmax(bins, axis=1), np.arange(4.0).reshape(1, 4, 1, 1))
    reach, centre = net.Reshape(reach, [batch, 4, -1]), net.Concat(*centres, axis=1)
    start = net.Sub(centre, net.Slice(reach, [0], [2], [1]))
    end = net.Add(centre, net.Slice(reach, [2], [2**63 - 1], [1]))
    boxes = net.Concat(net.Div(net.Add(start, end), 2.0), net.Sub(end, start), axis=1)
    return net.Concat(net.Mul(boxes, net.Concat(*strides, axis=0)), net.Sigmoid(classes), axis=1)


def yolov5(net, batch=0):
    rows, fields = [], 5 + CLASSES
    for stride, x in pyramid(net).items():
        raw = net.Reshape(net.conv(x, 32, 2 * fields), [batch, 2, fields, -1])
        y = net.Sigmoid(net.Transpose(raw, perm=[0, 1, 3, 2]))
        place, size, scores = net.Split(y, [2, 2, 1 + CLASSES], axis=3, outputs=3)
        grid = net.Sub(net.Transpose(grid_of(net, x)), 0.5)
        place = net.Mul(net.Add(net.Mul(place, 2.0), grid), float(stride))
        anchors = stride * np.reshape([1.0, 2, 3, 1.5], (1, 2, 1, 2))
        size = net.Mul(net.Pow(net.Mul(size, 2.0), 2.0), anchors)
        rows.append(net.Reshape(net.Concat(place, size, scores, axis=3), [batch, -1, fields]))
    return net.Concat(*rows, axis=1)


NETWORKS = [resnet, mobilenet, efficientnet, yolov5, yolov8]
FREE = ("batch", 3, "height", "width")


def write(network, shape=(1, 3, 64, 64), metadata=None, **options):
    net = Net()
    return net.save(f"{network.__name__}.onnx", network(net, **options), shape, metadata)


def noise(*shape):
    return np.random.default_rng(1).random(shape, np.float32)


def in_onnxruntime(path, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def in_kiln(path, x, *options):
    np.save("x.npy", x)
    kiln("run", path, "--input=x.npy", "--output=y.npy", "--precision=f32", "--threads=1", *options)
    return np.load("y.npy")


def assert_close(actual, expected, tolerance=1e-4):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def best_boxes(boxes, scores, threshold, overlap=0.45):
    """Greedy suppression within each class. Takes centres and sizes, and scores as boxes x classes;
    gives rows of left, top, right, bottom, class and score, best first."""
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])

    def iou(a, b):
        shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
        return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)

    kept = []
    for box, label in sorted(np.argwhere(scores > threshold), key=lambda at: -scores[tuple(at)]):
        if all(row[4] != label or iou(row[:4], corners[box]) <= overlap for row in kept):
            kept.append(np.array([*corners[box], label, scores[box, label]]))
    return np.reshape(kept, (-1, 6))


def detected(*args):
    """What `kiln detect` finds in each image, in the same rows."""
    found = []
    for line in kiln("detect", *args, "--precision=f32", "--threads=1", "--json=-").lines:
        rows = [[*box["box"], box["class_id"], box["score"]] for box in line["detections"]]
        found.append(np.reshape(rows, (-1, 6)).astype(float))
        found[-1][:, 2:4] += found[-1][:, :2]
    return found


def assert_same_boxes(actual, expected):
    """In any order, as scores may tie; JSON has rounded them."""
    assert len(actual) == len(expected) > 0
    distances = np.abs(actual[:, None] - expected) / [0.05, 0.05, 0.05, 0.05, 0.1, 2e-4]
    assert distances.max(axis=2).min(axis=0).max() <= 1
    assert distances.max(axis=2).min(axis=1).max() <= 1
