"""The last and costliest stage of Kokoro, in torch: the same sound as its ONNX graph for a third of the work.

Signals are (time, channels).
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_NODE, _WEIGHT = "/decoder/decoder/generator/", "decoder.decoder.generator."
INPUTS = (
    f"{_NODE}LeakyRelu_output_0",
    f"{_NODE}Concat_3_output_0",
)  # features, and the excitation's spectrum
OUTPUT = f"{_NODE}conv_post/Conv_output_0"
_DILATIONS = (1, 3, 5)
_CHUNK = 2**18  # values that are transformed at once, which stay in a CPU's cache


def read_weights(graph_file: Path, style: np.ndarray) -> dict[str, np.ndarray]:
    """The stage's weights, with one voice's `style` folded into each norm."""
    import onnx

    graph = onnx.load(graph_file).graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    weights = {name.removeprefix(_WEIGHT): stored[name] for name in stored if ".alpha" in name}
    for node in graph.node:
        if node.name.startswith(_NODE) and len(node.input) == 3 and node.op_type.startswith(("Conv", "Gemm")):
            name, weight, bias = node.input[2].removeprefix(_WEIGHT), *map(stored.__getitem__, node.input[1:])
            if node.op_type == "Gemm":
                weights[name.removesuffix(".fc.bias")] = weight @ style[0, :128] + bias
            else:
                weights |= {name: bias, name.replace(".bias", ".weight"): weight}
    return weights


class Vocoder:
    def __init__(self, weights: dict[str, Tensor]) -> None:
        self.weights = weights
        self.convolutions = {
            name.removesuffix(".weight"): Convolution(weights.pop(name))
            for name in list(weights)
            if ".convs" in name and name.endswith(".weight")
        }

    @torch.inference_mode()
    def __call__(self, features: np.ndarray, excitation: np.ndarray) -> np.ndarray:
        """From the graph's `INPUTS` to its `OUTPUT`."""
        device = self.weights["conv_post.bias"].device
        x, source = (torch.from_numpy(part).to(device) for part in (features, excitation))
        for stage, (up, down) in enumerate([(10, 6), (6, 1)]):
            x = functional.conv_transpose1d(x, *self._layer(f"ups.{stage}"), up, up // 2)
            x = functional.pad(x, (stage, 0), "reflect")
            excited = functional.conv1d(source, *self._layer(f"noise_convs.{stage}"), down, down // 2)
            x = self._block(f"noise_res.{stage}", excited[0].T.contiguous()).add_(x[0].T)
            first, second, third = (self._block(f"resblocks.{3 * stage + n}", x) for n in range(3))
            x = functional.leaky_relu_(first.add_(second).add_(third).div_(3), (0.1, 0.01)[stage]).T[None]
        return functional.conv1d(x, *self._layer("conv_post"), padding=3).cpu().numpy()

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def _block(self, name: str, x: Tensor) -> Tensor:
        for n, dilation in enumerate(_DILATIONS):
            inner = self._unit(name, f"1.{n}", x, dilation)  # the next norm would remove its bias
            x = self._unit(name, f"2.{n}", inner, 1).add_(x).add_(self.weights[f"{name}.convs2.{n}.bias"])
        return x

    def _unit(self, block: str, unit: str, x: Tensor, dilation: int) -> Tensor:
        """Instance norm, the snake activation and a convolution."""
        gain, shift = self.weights[f"{block}.adain{unit}"].chunk(2)
        alpha = self.weights[f"{block}.alpha{unit}"].flatten()
        x = functional.batch_norm(x, None, None, 1 + gain, shift, training=True)
        for part in x.split(_CHUNK // len(alpha)):
            part.addcmul_((part * alpha).sin_().square_(), alpha.reciprocal())
        return self.convolutions[f"{block}.convs{unit}"](x, dilation)


class Convolution:
    """A zero-padded convolution, by Fourier transforms of overlapping blocks.

    With Gauss's three real products for each complex one, an output costs about two matrix products whatever
    the kernel's size. The frequencies are offset by a half, so that none is purely real.
    """

    def __init__(self, weight: Tensor) -> None:
        self.taps = weight.shape[2]
        self.hop, self.size = 2 * self.taps, 3 * self.taps - 1
        angles = torch.outer(torch.arange(self.size // 2).double() + 0.5, torch.arange(self.size).double())
        cos, sin = (wave(angles * 2 * torch.pi / self.size) for wave in (torch.cos, torch.sin))
        self.forward = torch.cat([cos, -sin, cos - sin]).to(weight)
        self.back = (torch.cat([cos + sin, sin - cos, -sin]).T[: self.hop] * 2 / self.size).to(weight)
        of_kernel = torch.cat([cos, sin, cos + sin])[:, : self.taps].to(weight)
        self.mixes = torch.einsum("fk,oik->fio", of_kernel, weight).contiguous()

    def __call__(self, x: Tensor, dilation: int) -> Tensor:
        length, channels = x.shape
        margin, blocks = self.taps // 2 * dilation, -(-length // (self.hop * dilation))
        out = x.new_empty(blocks, self.hop, dilation * channels)
        padded = functional.pad(x, (0, 0, margin, margin + out.numel() // channels - length))
        windows = padded.view(-1, dilation * channels).unfold(0, self.size, self.hop).transpose(1, 2)
        together = max(1, 2 * _CHUNK // (len(self.mixes) * dilation * 128))
        for part, target in zip(windows.split(together), out.split(together), strict=True):
            spectra = torch.bmm(self.forward.expand(len(part), -1, -1), part).transpose(0, 1)
            mixed = torch.bmm(spectra.reshape(len(spectra), -1, channels), self.mixes)
            torch.bmm(
                self.back.expand(len(part), -1, -1), mixed.view(spectra.shape).transpose(0, 1), out=target
            )
        return out.view(-1, channels)[:length]
