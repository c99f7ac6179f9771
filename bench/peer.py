"""Times a Darknet .cfg in another engine, set up as well as we know how.

  peer.py torch cuda infer CFG --size 416 --compile default
      f16, channels last, batch norm folded, cuDNN autotuned, replayed as a CUDA graph.
  peer.py torch cuda train CFG --size 416 --batch 64 --compile default
      bf16 autocast, channels last, fused SGD, replayed as a CUDA graph. The loss is trivial and
      no data is loaded, so no real PyTorch training runs faster.
  peer.py torch cpu infer|train CFG --size 640x384 --threads 2
      The same, but f32.
  peer.py onnxruntime|openvino|ncnn cpu infer CFG --size 416 --threads 2
      f32, with all graph optimisations. The outputs are first checked against PyTorch's.

Weights and inputs are random. Inference runs from an input on the device to the raw heads.
Prints one JSON line, whose "ms" is the median time.
"""

import argparse
import io
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from ncnn_files import IMAGE, write_ncnn_files
from torch_network import Network

Work = Callable[[], Any]
CPU_SECONDS = 2.0


def time_on_gpu(work: Work) -> float:
    """Median milliseconds of `work` replayed as a CUDA graph, back to back."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    times = []
    for _ in range(30):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()  # Kiln's samples also start on a busy device.
        start.record()
        for _ in range(5):
            graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 5)
    return statistics.median(times[5:])


def time_on_cpu(work: Work) -> float:
    for _ in range(2):
        work()
    times: list[float] = []
    while len(times) < 5 or sum(times) < CPU_SECONDS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def torch_work(args: argparse.Namespace, image: torch.Tensor) -> Work:
    torch.backends.cudnn.benchmark = True
    training, on_gpu = args.work == "train", args.device == "cuda"
    dtype = torch.float16 if on_gpu and not training else torch.float32
    network = Network(args.cfg, batch_norm=training).train(training)
    network = network.to(args.device, dtype, memory_format=torch.channels_last)
    image = image.to(args.device, dtype, memory_format=torch.channels_last)
    model = torch.compile(network, mode=args.compile) if args.compile else network
    if not training:
        return torch.no_grad()(lambda: model(image))
    optimizer = torch.optim.SGD(model.parameters(), 1e-4, 0.9, weight_decay=5e-4, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=on_gpu):
            heads = model(image)
        losses = [head.square().mean() for head in heads]
        sum(losses[1:], losses[0]).backward()
        optimizer.step()

    return step


def as_onnx(network: Network, image: torch.Tensor) -> bytes:
    model = io.BytesIO()
    torch.onnx.export(network, (image,), model, input_names=[IMAGE], dynamo=False)
    return model.getvalue()


def onnxruntime_work(network: Network, image: torch.Tensor, threads: int) -> Work:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    runtime = onnxruntime.InferenceSession(as_onnx(network, image), options)
    return lambda: runtime.run(None, {IMAGE: image.numpy()})


def openvino_work(network: Network, image: torch.Tensor, threads: int) -> Work:
    # Importing OpenVINO reports usage over the network, unless this module is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # It would take bf16 where the CPU has it.
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_HYPER_THREADING": True,  # Else it may use fewer threads than it is given.
    }
    model = core.compile_model(core.read_model(as_onnx(network, image)), "CPU", settings)
    request = model.create_infer_request()
    return lambda: request.infer(image.numpy(), share_inputs=True, share_outputs=True).to_tuple()


def ncnn_work(network: Network, image: torch.Tensor, threads: int) -> Work:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    with tempfile.TemporaryDirectory() as folder:
        param, weights = Path(folder, "model.param"), Path(folder, "model.bin")
        heads = write_ncnn_files(network, param, weights)
        if net.load_param(str(param)) or net.load_model(str(weights)):
            raise SystemExit("ncnn refused the network")
    # ncnn has no batch axis.
    pictures = [ncnn.Mat(picture.numpy()).clone() for picture in image]

    def infer(picture: Any) -> list[Any]:
        with net.create_extractor() as extractor:
            extractor.input(IMAGE, picture)
            return [extractor.extract(head)[1] for head in heads]

    return lambda: list(zip(*map(infer, pictures), strict=True))


CPU_ENGINES = {"onnxruntime": onnxruntime_work, "openvino": openvino_work, "ncnn": ncnn_work}


def checked_work(args: argparse.Namespace, image: torch.Tensor) -> Work:
    """The check catches a wrong translation, and an engine that drops to 16 bits."""
    import numpy

    network = Network(args.cfg, batch_norm=False).eval()
    work = CPU_ENGINES[args.engine](network, image, args.threads)
    with torch.no_grad():
        for expected, actual in zip(network(image), work(), strict=True):
            result = torch.from_numpy(numpy.stack([numpy.array(picture) for picture in actual]))
            if (result - expected).abs().max() > 1e-3 * expected.abs().max():
                raise SystemExit(f"{args.engine} does not compute what PyTorch does")
    return work


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("engine", choices=["torch", *CPU_ENGINES])
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("work", choices=["infer", "train"])
    parser.add_argument("cfg", type=Path)
    parser.add_argument("--size", default="416", help="N or WxH")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--compile", help="a mode of torch.compile (default: eager)")
    parser.add_argument("--prepare", action="store_true", help="only fill the compiler's cache")
    args = parser.parse_args()
    if args.engine != "torch" and (args.device, args.work) != ("cpu", "infer"):
        parser.error(f"{args.engine} is timed only for inference on the CPU")
    return args


def main() -> None:
    args = parse_arguments()
    torch.manual_seed(0)
    # Idle PyTorch threads spin, and would slow another engine.
    torch.set_num_threads(args.threads if args.engine == "torch" else 1)
    width, _, height = args.size.partition("x")
    image = torch.rand(args.batch, 3, int(height or width), int(width))
    work = (torch_work if args.engine == "torch" else checked_work)(args, image)
    if args.prepare:
        work()
        return
    ms = (time_on_gpu if args.device == "cuda" else time_on_cpu)(work)
    print(json.dumps({**vars(args), "ms": round(ms, 4)}, default=str))


if __name__ == "__main__":
    main()
