"""Matrix products in 8-bit integers, for CPUs."""

import torch
from torch import Tensor, nn


class Int8Linear(nn.Module):
    """A linear layer with a scale for each output and each input row, so no frame affects another."""

    codes: Tensor
    scales: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        codes, scales = _quantise(weight.detach())
        self.register_buffer("codes", codes)
        self.register_buffer("scales", scales[:, 0])
        self.register_buffer("bias", weight.new_zeros(len(weight)) if bias is None else bias.detach().clone())

    def forward(self, x: Tensor) -> Tensor:
        codes, scales = _quantise(x.reshape(-1, x.shape[-1]))
        y = torch._int_mm(codes, self.codes.T).float().mul_(scales)
        return torch.addcmul(self.bias, y, self.scales, out=y).view(*x.shape[:-1], -1)


def _quantise(x: Tensor) -> tuple[Tensor, Tensor]:
    scales = torch.maximum(x.amax(1, keepdim=True), -x.amin(1, keepdim=True)).clamp_(min=1e-20) / 127
    return (x * scales.reciprocal()).round_().to(torch.int8), scales


def quantise_blocks(blocks: nn.Module) -> None:
    """Swap the linear layers in place. WavLM's attention reads its layers' weights itself, so it stays."""
    for parent in list(blocks.modules()):
        if type(parent).__name__ != "WavLMAttention":
            for name, child in parent.named_children():
                if isinstance(child, nn.Linear):
                    setattr(parent, name, Int8Linear(child.weight, child.bias))
