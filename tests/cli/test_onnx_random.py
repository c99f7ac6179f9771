"""Random chains of ops give ONNX Runtime's result, in Kiln and once Kiln has exported them."""

import onnx
import pytest
from onnx_graphs import Net, assert_close, in_kiln, in_onnxruntime, noise
from support import kiln


def whole(net, low, high, count=None):
    return net.random.integers(low, high + 1, count).tolist()


def choice(net, *options):
    return options[whole(net, 0, len(options) - 1)]


def window(net):
    size = whole(net, 1, 3, 2)
    pads = [whole(net, 0, side - 1) for side in size * 2]
    return {"kernel_shape": size, "strides": whole(net, 1, 2, 2), "pads": pads}


def convolution(net, x, c):
    settings, group = window(net), choice(net, 1, c)
    if choice(net, False, True):
        x = net.Pad(x, [0, 0, *whole(net, 0, 2, 2), 0, 0, *whole(net, 0, 2, 2)])
    filters = net.weights(c, c // group, *settings["kernel_shape"])
    return net.Conv(x, filters, net.weights(c), group=group, dilations=[1, 2], **settings)


def transposed_convolution(net, x, c):
    settings = window(net)
    extra = [whole(net, 0, stride - 1) for stride in settings["strides"]]
    filters = net.weights(c, c, *settings["kernel_shape"])
    y = net.ConvTranspose(x, filters, net.weights(c), output_padding=extra, **settings)
    return choice(net, lambda *_: y, batch_norm)(net, y, c)


def pool(net, x, c):
    settings = {**window(net), "ceil_mode": whole(net, 0, 1)}
    if choice(net, False, True):
        return net.MaxPool(x, **settings)
    return net.AveragePool(x, count_include_pad=whole(net, 0, 1), **settings)


def resize(net, x, c):
    modes = {
        "mode": choice(net, "nearest", "linear"),
        "nearest_mode": choice(net, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
        "coordinate_transformation_mode": choice(net, "asymmetric", "half_pixel"),
    }
    return net.Resize(x, "", [1.0, 1, choice(net, 0.5, 1, 2), choice(net, 1.25, 2, 4)], **modes)


def pad(net, x, c):
    pads = [0, 0, *whole(net, 0, 1, 2), 0, 0, *whole(net, 0, 1, 2)]
    return net.Pad(x, pads, 0.5, mode=choice(net, "constant", "edge", "reflect"))


def batch_norm(net, x, c):
    return net.BatchNormalization(x, *net.random.uniform(0.5, 1, (4, c)))


def other_norm(net, x, c):
    return choice(
        net,
        lambda: net.InstanceNormalization(x, net.weights(c), net.weights(c), epsilon=0.1),
        lambda: net.LRN(x, size=3, alpha=0.5),
        lambda: net.Div(x, net.Add(net.ReduceL2(x, axes=[1]), 1.0)),
        lambda: choice(net, net.Softmax, net.LogSoftmax)(x, axis=whole(net, 1, 3)),
    )()


def activation(net, x, c):
    ops = "Abs Elu Erf HardSigmoid HardSwish LeakyRelu Neg Selu Sigmoid Softplus Softsign Tanh"
    return getattr(net, choice(net, *ops.split()))(x)


def gate(net, x, c):
    """Near misses of the activations that Kiln looks for, and some hits."""
    inner = net.Add(net.Mul(x, choice(net, 1.0, 0.5**0.5, -1.0)), choice(net, 0.0, 3.0))
    middle = choice(net, net.Sigmoid, net.Erf, lambda t: net.Clip(t, 0.0, 6.0))(inner)
    return net.Mul(x, net.Div(net.Add(middle, choice(net, 0.0, 1.0)), choice(net, 1.0, 2.0, 6.0)))


def arithmetic(net, x, c):
    other = choice(
        net,
        lambda: 0.75,
        lambda: net.weights(c, 1, 1),
        lambda: choice(net, net.ReduceMax, net.ReduceMin, net.ReduceMean)(
            x, axes=[whole(net, 1, 3)]
        ),
    )()
    op = choice(net, net.Add, net.Sub, net.Mul, net.Max, net.Min)
    return op(*choice(net, (x, other), (other, x)))


def rearrangement(net, x, c):
    return choice(
        net,
        lambda: net.Transpose(x, perm=[0, 1, 3, 2]),
        lambda: net.Slice(x, [-1], [-1000], [whole(net, 1, 3)], [-1]),
        lambda: net.Gather(x, net.random.permutation(c) - 1, axis=1),
        lambda: net.Tile(x, [1, 1, 1, 2]),
        lambda: net.Concat(x, net.Relu(x), axis=2),
        lambda: net.DepthToSpace(
            net.conv(x, c, 4 * c), blocksize=2, mode=choice(net, "DCR", "CRD")
        ),
    )()


def across_channels(net, x, c):
    y = net.MatMul(net.Transpose(x, perm=[0, 2, 3, 1]), net.weights(c, c))
    y = net.LayerNormalization(y, net.weights(c), net.weights(c), epsilon=0.1)
    return net.PRelu(net.Transpose(y, perm=[0, 3, 1, 2]), net.weights(c, 1, 1))


STEPS = [convolution, transposed_convolution, pool, resize, pad, batch_norm, other_norm]
STEPS += [activation, gate, gate, arithmetic, rearrangement, across_channels]


@pytest.mark.parametrize("seed", range(60))
def test_random_chains(seed):
    net, y = Net(seed=seed), "x"
    x = noise(2, choice(net, 3, 8, 20), *whole(net, 40, 45, 2)) * 4 - 2
    for _ in range(4):
        y = choice(net, *STEPS)(net, y, x.shape[1])
    expected = in_onnxruntime(net.save("free.onnx", y, ("batch", *x.shape[1:])), x)
    path = net.save("chain.onnx", y, (choice(net, 1, "batch"), *x.shape[1:]))
    assert_close(in_kiln(path, x), expected)
    assert "batch of 1" not in kiln("export", path, "again.onnx").err
    onnx.checker.check_model("again.onnx", full_check=True)
    assert_close(in_onnxruntime("again.onnx", x), expected)
    assert_close(in_kiln("again.onnx", x), expected)
