"""Matrix products in 8-bit integers, for CPUs."""

import torch
from torch import Tensor, nn

# Adding this to a float32 rounds it to a whole number, and leaves that number in the lowest byte.
_ROUNDER = 1.5 * 2**23


class Int8Linear(nn.Module):
    """A linear layer with a scale for each output, and a range for each row so that none affects another."""

    codes: Tensor
    scales: Tensor
    offsets: Tensor

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        scales = weight.abs().amax(1).clamp(min=1e-20) / 127
        codes = (weight / scales[:, None]).round()
        self.register_buffer("codes", codes.to(torch.int8))
        self.register_buffer("scales", scales)
        bias = torch.zeros_like(scales) if bias is None else bias
        self.register_buffer("offsets", torch.stack([codes.sum(1) * scales, bias]))

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        low, high = rows.amin(1, keepdim=True).clamp_(max=0), rows.amax(1, keepdim=True).clamp_(min=0)
        step = (high - low).clamp_(min=1e-20) / 253
        middle = ((high + low) / (2 * step)).round_()
        codes = (rows * step.reciprocal()).add_(_ROUNDER - middle).view(torch.int32).to(torch.int8)
        sums = torch._int_mm(codes, self.codes.T)
        y = sums.view(torch.float32).copy_(sums).mul_(step).mul_(self.scales)
        y.addmm_(torch.cat([middle * step, torch.ones_like(step)], dim=1), self.offsets)
        return y.view(*x.shape[:-1], -1)


def quantise_blocks(blocks: nn.ModuleList) -> None:
    """Swap the linear layers in place, but for two kinds.

    WavLM's attention reads its layers' weights itself. And in a model fine-tuned for recognition, the last
    block's attention magnifies a rounding of its keys about tenfold.
    """
    for parent in list(blocks[:-1].modules()):
        if type(parent).__name__ != "WavLMAttention":
            for name, child in parent.named_children():
                if isinstance(child, nn.Linear):
                    setattr(parent, name, Int8Linear(child.weight, child.bias))
