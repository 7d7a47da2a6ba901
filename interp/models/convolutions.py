"""The convolutions that open wav2vec2 and its kin, as matrix products on pieces that fit a CPU's cache."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from interp.models.int8 import Int8Linear

Product = Callable[[Tensor], Tensor]


def span(kernels: list[int], strides: list[int]) -> tuple[int, int]:
    """How many samples one output of stacked convolutions sees, and how many lie between outputs."""
    window, hop = 1, 1
    for kernel, stride in zip(kernels, strides, strict=True):
        window, hop = window + (kernel - 1) * hop, hop * stride
    return window, hop


class Convolutions:
    """Gives what transformers' feature encoder does, for one clip. Padding would reach its group norm."""

    def __init__(self, stock: Any, int8: bool) -> None:
        self.layers = list(stock.conv_layers)
        self.kernels = [layer.conv.kernel_size[0] for layer in self.layers]
        self.strides = [layer.conv.stride[0] for layer in self.layers]
        self.products: list[Product] = []
        for layer in self.layers[1:]:
            weight, bias = layer.conv.weight.transpose(1, 2).flatten(1), layer.conv.bias
            self.products.append(
                Int8Linear(weight, bias) if int8 else partial(linear, weight=weight, bias=bias)
            )

    def __call__(self, wave: Tensor) -> Tensor:
        """(frames, channels) from (samples,)."""
        products = [self._first(wave), *self.products]
        wave = wave.to(self.layers[0].conv.weight.dtype)[:, None]
        early = min(3, len(self.layers))
        window, hop = span(self.kernels[:early], self.strides[:early])
        step = 200 * hop if wave.is_cpu else len(wave)
        pieces = [
            wave[start : start + step - hop + window] for start in range(0, len(wave) - window + 1, step)
        ]
        x = torch.cat([self._run(piece, products, range(early)) for piece in pieces])
        return self._run(x, products, range(early, len(self.layers)))

    def _run(self, x: Tensor, products: list[Product], indices: range) -> Tensor:
        for index in indices:
            layer, channels = self.layers[index], x.shape[1]
            x = products[index](
                x.flatten().unfold(0, self.kernels[index] * channels, self.strides[index] * channels)
            )
            if isinstance(norm := getattr(layer, "layer_norm", None), nn.LayerNorm):
                x = norm(x)
            x = layer.activation(x)
        return x

    def _first(self, wave: Tensor) -> Product:
        """The first convolution. A group norm's statistics follow from the wave's, so it is folded in."""
        conv, norm = self.layers[0].conv, getattr(self.layers[0], "layer_norm", None)
        weight = conv.weight[:, 0]
        if not isinstance(norm, nn.GroupNorm):
            return partial(linear, weight=weight, bias=conv.bias)
        patches, exact = wave.double().unfold(0, self.kernels[0], self.strides[0]), weight.double()
        variance = ((exact @ torch.cov(patches.T, correction=0)) * exact).sum(1)
        exact = exact * (norm.weight * (variance + norm.eps).rsqrt())[:, None]
        return partial(linear, weight=exact.to(weight), bias=(norm.bias - exact @ patches.mean(0)).to(weight))


class FourierConvolution(nn.Module):
    """Stands in for the positional convolution, whose 128 taps cost far less as products of spectra."""

    spectra: Tensor
    bias: Tensor

    def __init__(self, conv: Any) -> None:
        super().__init__()
        self.taps, self.padding = conv.kernel_size[0], conv.padding[0]
        spectra = torch.fft.rfft(conv.weight.flip(2), 2 * self.taps).unflatten(0, (conv.groups, -1))
        self.register_buffer("spectra", spectra.permute(3, 0, 2, 1).contiguous())  # frequency, group, in, out
        self.register_buffer("bias", conv.bias[:, None].clone())

    def forward(self, x: Tensor) -> Tensor:
        """(batch, channels, time), in blocks that overlap by half."""
        length = x.shape[2] + 2 * self.padding - self.taps + 1
        blocks = -(-length // self.taps)
        x = pad(x, (self.padding, (blocks + 1) * self.taps - self.padding - x.shape[2]))
        spectra = torch.fft.rfft(x.unfold(2, 2 * self.taps, self.taps)).permute(3, 0, 2, 1).flatten(1, 2)
        mixed = spectra.unflatten(2, (self.spectra.shape[1], -1)).transpose(1, 2).contiguous() @ self.spectra
        y = torch.fft.irfft(mixed.permute(2, 1, 3, 0).flatten(1, 2))[..., self.taps - 1 : -1]
        return y.unflatten(0, (-1, blocks)).transpose(1, 2).flatten(2)[..., :length] + self.bias
