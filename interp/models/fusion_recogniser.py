"""A CTC recogniser on a frozen encoder's states, which an auxiliary input can change after the fact."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

BLANK = 0
_DROPOUT = 0.1
_MIXING_PACE = 10  # Adam moves a weight by about the rate each step, too little for a softmax to choose


class Fusion(nn.Module):
    """The residual gate * (scale(auxiliary) * norm(states) + shift(auxiliary)). It starts at zero."""

    def __init__(self, width: int, auxiliary: int) -> None:
        super().__init__()
        self.film = nn.Linear(auxiliary, 2 * width)
        self.norm = nn.LayerNorm(width)
        self.gate = nn.Parameter(torch.zeros(()))
        nn.init.zeros_(self.film.weight)
        nn.init.zeros_(self.film.bias)

    def forward(self, states: Tensor, auxiliary: Tensor) -> Tensor:
        gate = self.gate.sigmoid()  # applied to the small weights, which saves a pass over the frames
        weights, biases = (gate * self.film.weight).chunk(2), (gate * self.film.bias).chunk(2)
        scale, shift = (F.linear(auxiliary, *pair) for pair in zip(weights, biases, strict=True))
        return torch.addcmul(shift, scale, self.norm(states))


class BothWays(nn.Module):
    """A BiLSTM layer that padding can't reach. Packed sequences would do that too, but miss oneDNN."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.onward, self.back = nn.LSTM(inputs, width), nn.LSTM(inputs, width)
        for lstm in (self.onward, self.back):  # at torch's own scale, little of the input gets through
            nn.init.normal_(lstm.get_parameter("weight_ih_l0"), std=2 / inputs**0.5)

    def forward(self, padded: Tensor, lengths: Sequence[int]) -> Tensor:
        """(frames, clips, inputs) to (frames, clips, 2 * width)."""
        frames, clips = (torch.arange(size, device=padded.device) for size in padded.shape[:2])
        mirror = (torch.tensor(lengths, device=padded.device) - 1 - frames[:, None]) % len(frames)
        rows = (mirror * len(clips) + clips).flatten()

        def mirrored(x: Tensor) -> Tensor:
            return x.flatten(0, 1).index_select(0, rows).view(x.shape)

        return torch.cat([self.onward(padded)[0], mirrored(self.back(mirrored(padded))[0])], dim=2)


class FusionRecogniser(nn.Module):
    """Fusion on each block's states, a weighted sum of all layers, a projection, a BiLSTM and a CTC head.

    With no `auxiliary` width there is no fusion. The other weights start the same either way, for one seed.
    Frames come clip after clip, with no padding: `states` is (layers + 1, frames, state_width).
    """

    def __init__(
        self, layers: int, state_width: int, letters: int, auxiliary: int = 0, width: int = 512
    ) -> None:
        super().__init__()
        self.mixing = nn.Parameter(torch.zeros(layers + 1))
        self.standardise = nn.BatchNorm1d(state_width, affine=False)  # a few features dwarf the rest
        self.projection = nn.Linear(state_width, width)
        self.recurrent = nn.ModuleList([BothWays(width, width), BothWays(2 * width, width)])
        self.head = nn.Linear(2 * width, letters + 1)
        # Most frames are blank. An LSTM that must learn this saturates, and stalls for hundreds of steps.
        nn.init.constant_(self.head.bias[BLANK + 1 :], -4)
        self.fusions = nn.ModuleList(
            Fusion(state_width, auxiliary) for _ in range(layers if auxiliary else 0)
        )

    @property
    def trainable(self) -> int:
        return sum(weight.numel() for weight in self.parameters() if weight.requires_grad)

    def forward(self, states: Tensor, auxiliary: Tensor, lengths: Sequence[int]) -> Tensor:
        """Log probabilities (frames, clips, letters + 1)."""
        shares = (_MIXING_PACE * self.mixing).softmax(dim=0)
        mixed = torch.tensordot(shares, states, dims=1)
        for layer, fusion in enumerate(self.fusions, 1):
            mixed = torch.addcmul(mixed, shares[layer], fusion(states[layer], auxiliary))
        hidden = pad_sequence(list(self.projection(self.standardise(mixed)).split(list(lengths))))
        for recurrent in self.recurrent:
            hidden = recurrent(F.dropout(hidden, _DROPOUT, self.training), lengths)
        return self.head(hidden).log_softmax(dim=2)

    def residual_sizes(self, states: Tensor, auxiliary: Tensor) -> Tensor:
        """(layers, frames): the length of what fusion adds, over that of the frozen state."""
        added = [fusion(states[n], auxiliary).norm(dim=1) for n, fusion in enumerate(self.fusions, 1)]
        return torch.stack(added) / states[1:].norm(dim=2).clamp(min=1e-12)
