"""DLPack beside PyTorch, on a GPU too if there is one. It also runs without pytest."""

import gc
import importlib.util
import struct
import tempfile
import unittest
from pathlib import Path

import kiln
import numpy as np

HAS_TORCH = importlib.util.find_spec("torch") is not None
if HAS_TORCH:
    import torch

CFG = """[net]\nwidth=64\nheight=64\nchannels=3
[convolutional]\nfilters=16\nsize=3\npad=1\nactivation=leaky
[convolutional]\nfilters=6\nsize=1\nactivation=linear
[yolo]\nmask=0\nanchors=8,8\nclasses=1\nnum=1\n"""


@unittest.skipUnless(HAS_TORCH, "PyTorch is not installed")
class OnTheCpu(unittest.TestCase):
    device = "cpu"

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        torch.manual_seed(0)
        first, second = torch.nn.Conv2d(3, 16, 3, padding=1), torch.nn.Conv2d(16, 6, 1)
        values = torch.cat(
            [t.detach().ravel() for c in (first, second) for t in (c.bias, c.weight)]
        )
        self.cfg = Path(folder.name, "net.cfg")
        self.cfg.write_text(CFG)
        header = struct.pack("<iiiq", 0, 2, 5, 0)
        self.cfg.with_suffix(".weights").write_bytes(header + values.numpy().tobytes())
        self.cfg.with_suffix(".names").write_text("thing\n")
        self.reference = torch.nn.Sequential(first, torch.nn.LeakyReLU(0.1), second).double()
        self.model = kiln.Detector(self.cfg, device=self.device, precision="f32")
        self.x = torch.rand(2, 3, 64, 96, device=self.device)

    def assert_is_output(self, y, x, tolerance=1e-5):
        assert y.device == x.device
        expected = self.reference(x.cpu().double())
        torch.testing.assert_close(y.cpu().double(), expected, rtol=0, atol=tolerance)

    def test_a_result_is_shared_and_outlives_its_model(self):
        result = self.model.run(self.x, layer=1)
        assert result.device == str(self.x.device)
        y = torch.from_dlpack(result)
        y[0, 0, 0, 0] += 1
        assert y.cpu().equal(torch.from_numpy(result.numpy()))
        assert y.data_ptr() == torch.from_dlpack(result).data_ptr()
        y[0, 0, 0, 0] -= 1
        del result, self.model
        gc.collect()
        self.assert_is_output(y, self.x)

    def test_types_and_strides_are_followed(self):
        last = self.x.to(memory_format=torch.channels_last)
        for x in [last, self.x.half(), self.x.bfloat16(), self.x[1, :, 32:, ::3], self.x.cpu()]:
            self.assert_is_output(torch.from_dlpack(self.model.run(x, layer=1)), x)

    def test_the_output_can_be_written_in_place(self):
        out = torch.zeros(2, 64, 96, 6, device=self.device).permute(0, 3, 1, 2)
        assert self.model.run(self.x, layer=1, out=out) is out
        self.assert_is_output(out, self.x)

    def test_the_default_precision_is_close_and_survives_large_inputs(self):
        model = kiln.Model(self.cfg, device=self.device)
        self.assert_is_output(torch.from_dlpack(model.run(self.x, layer=1)), self.x, 5e-3)
        large = 1e6 * self.x
        self.assert_is_output(torch.from_dlpack(model.run(large, layer=1)), large, 10)

    def test_a_tensor_is_an_image(self):
        image = (255 * self.x[0]).byte().permute(1, 2, 0)
        expected = self.model.detect(np.ascontiguousarray(image.cpu()), threshold=0.05, limit=9)
        assert len(expected) == 9
        assert list(self.model.detect(image, threshold=0.05, limit=9)) == list(expected)


@unittest.skipUnless(HAS_TORCH and torch.cuda.is_available(), "PyTorch has no GPU")
class OnAGpu(OnTheCpu):
    device = "cuda"

    def test_work_that_pytorch_has_queued_comes_first(self):
        self.model.run(self.x, layer=1)
        for stream in [torch.cuda.default_stream(), torch.cuda.Stream()]:
            x, out = torch.zeros_like(self.x), torch.zeros(2, 6, 64, 96, device="cuda")
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                torch.cuda._sleep(200_000_000)
                x.copy_(self.x)
                self.model.run(x, layer=1, out=out)
            self.assert_is_output(out, self.x)

    def test_a_model_on_the_cpu_refuses_a_gpus_tensor(self):
        with self.assertRaisesRegex(kiln.InvalidError, "device"):  # noqa: PT027
            kiln.Model(self.cfg, device="cpu").run(self.x)


if __name__ == "__main__":
    unittest.main()
