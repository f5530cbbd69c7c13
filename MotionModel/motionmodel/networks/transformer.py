"""The transformer predictor, with learned queries and a prior learned from future frames (thesis, 9.4.1)."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from motionmodel.networks.losses import gaussian_divergence


def sinusoids(count: int, width: int, device: torch.device | None = None) -> Tensor:
    """The encodings (count, width) of positions along one axis: sines in even columns, cosines in odd (eq. 9.2)."""
    column = torch.arange(width, device=device)
    angles = torch.arange(count, device=device)[:, None] / 10000 ** (2 * (column // 2) / width)
    return torch.where(column % 2 == 0, angles.sin(), angles.cos())


def positions_3d(times: int, rows: int, columns: int, width: int, device: torch.device | None = None) -> Tensor:
    """(times, rows × columns, width): a third of the width encodes each axis."""
    t, r, c = (sinusoids(count, width // 3, device) for count in (times, rows, columns))
    return torch.cat(torch.broadcast_tensors(t[:, None, None], r[None, :, None], c[None, None]), -1).flatten(1, 2)


class _Gaussian(nn.Module):
    """Attends over tokens, and sums them up as a mean and a log variance."""

    def __init__(self, attention: nn.Module, width: int, latent: int) -> None:
        super().__init__()
        self.attention, self.moments = attention, nn.Linear(width, 2 * latent)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.moments(self.attention(tokens).mean(1)).float()


class TransformerPredictor(nn.Module):
    """From feature maps (samples, past, inputs, h, w) to a vector for each of ``steps`` future times."""

    def __init__(
        self, inputs: int, width: int, steps: int, heads: int, hidden: int, latent: int, dropout: float
    ) -> None:
        super().__init__()
        if width % 3 or width % heads:
            raise ValueError("a transformer's width must be a multiple of 3 and of its heads")

        def attention() -> nn.Module:
            return nn.TransformerEncoderLayer(width, heads, hidden, dropout, batch_first=True, norm_first=True)

        self.embed, self.encoder = nn.Linear(inputs, width), attention()
        self.decoder = nn.TransformerDecoderLayer(width, heads, hidden, dropout, batch_first=True, norm_first=True)
        self.queries = nn.Parameter(0.1 * torch.randn(steps, 1, width))
        self.informed = _Gaussian(attention(), width, latent)
        self.guesses = nn.ModuleList(_Gaussian(attention(), width, latent) for _ in range(steps))
        self.join = nn.Linear(width + latent, width)

    def forward(
        self, past: Tensor, future: Tensor | None = None, noise: Tensor | None = None, informed: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The vectors (samples, steps, width), and the mean divergence of the two priors (eq. 9.3).

        Args:
            future: In training, the maps of the last future times. An earlier step is the present.
            noise: (samples, steps, latent) standard normal; without it the prior's mean is taken.
            informed: (samples,) which samples draw from the prior that saw ``future``; by default all.
        """
        maps = past if future is None else torch.cat([past, future], 1)
        (steps, _, width), (times, _, rows, columns) = self.queries.shape, maps.shape[1:]
        tokens = self.embed(maps.flatten(3).transpose(2, 3)) + positions_3d(times, rows, columns, width, maps.device)
        seen = tokens[:, : past.shape[1]].flatten(1, 2)
        moments = torch.stack([head(seen) for head in self.guesses], 1)
        divergence = moments.new_zeros(())
        if future is not None:
            ends = range(times - steps + 1, times + 1)
            known = torch.stack([self.informed(tokens[:, :end].flatten(1, 2)) for end in ends], 1)
            divergence = gaussian_divergence(known, moments)
            moments = known if informed is None else torch.where(informed[:, None, None], known, moments)
        mean, log_variance = moments.chunk(2, -1)
        code = mean if noise is None else mean + noise * (0.5 * log_variance).exp()
        queries = (self.queries[:, 0] + sinusoids(steps, width, maps.device)).expand(len(maps), -1, -1)
        return self.decoder(self.join(torch.cat([queries, code], -1)), self.encoder(seen)), divergence
