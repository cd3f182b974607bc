"""ASP's prompts, as a replacement for the blocks of a vision transformer."""

import contextlib
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_ENCODER_WIDTH = 256
_DEVIATION_OFFSET = 5

# The mean and the standard deviation of some images' own prompts, each `[N, blocks, prompts, D]`.
Distribution = tuple[Tensor, Tensor]


def divergence(mean: Tensor, deviation: Tensor) -> Tensor:
    """Return the KL divergence from a standard normal, as a sum within a block and a mean over images and blocks."""
    mean, deviation = mean.float(), deviation.float()
    return (mean.square() + deviation.square() - 2 * deviation.log() - 1).sum((2, 3)).mean() / 2


class _PromptEncoder(nn.Module):
    """Gives each block's distribution of prompts, from an image's frozen features and the block's first free prompt."""

    def __init__(self, dimensions: int, prompts: int) -> None:
        super().__init__()
        self.prompts = prompts
        self.mean, self.deviation = (
            nn.Sequential(nn.Linear(2 * dimensions, _ENCODER_WIDTH), nn.Linear(_ENCODER_WIDTH, prompts * dimensions))
            for _ in range(2)
        )

    def forward(self, features: Tensor, first_prompts: Tensor) -> Distribution:
        inputs = torch.cat(torch.broadcast_tensors(first_prompts[None], features[:, None]), dim=2)
        deviation = F.softplus(self.deviation(inputs).float() - _DEVIATION_OFFSET)
        return self.mean(inputs).unflatten(2, (self.prompts, -1)), deviation.unflatten(2, (self.prompts, -1))


class PromptedBlocks(nn.Module):
    """Runs frozen blocks twice: plainly, to find an image's own prompts, and then with prompts at each block.

    Attributes:
        free: the prompts that are the same for all images, `[blocks, prompts, D]`.
        average: the mean of the training images' own prompts, of the same shape.
    """

    average: Tensor

    def __init__(
        self, blocks: nn.Sequential, norm: nn.Module, dimensions: int, prompts: int, average_share: float
    ) -> None:
        super().__init__()
        self.blocks = blocks
        self.norm = norm
        self.average_share = average_share
        self._is_on = True
        self.free = nn.Parameter(torch.zeros(len(blocks), prompts, dimensions))
        self.encoder = _PromptEncoder(dimensions, prompts)
        self.register_buffer("average", torch.zeros_like(self.free))

    def forward(self, tokens: Tensor) -> Tensor:
        if not self._is_on:
            return self.blocks(tokens)

        with torch.no_grad():
            frozen_features = self.norm(self.blocks(tokens))[:, 0]
        own, deviation = self.encoder(frozen_features, self.free[:, 0].detach())
        if self.training:
            own = own + deviation * torch.randn_like(deviation)
        mixed = self.average_share * self.average + (1 - self.average_share) * own
        prompts = torch.cat([self.free.expand_as(mixed), mixed], dim=2)

        length = tokens.shape[1]
        for index, block in enumerate(self.blocks):
            tokens = block(torch.cat([tokens, prompts[:, index]], dim=1))[:, :length]
        return tokens

    @contextlib.contextmanager
    def switched_off(self) -> Iterator[None]:
        """Leave the prompts out during the block, so that the network computes what it did before it had any."""
        self._is_on = False
        try:
            yield
        finally:
            self._is_on = True

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Distribution]]:
        """Yield a list, which gains the distribution of prompts of each batch that passes during the block."""
        distributions: list[Distribution] = []
        with self.encoder.register_forward_hook(lambda _module, _inputs, output: distributions.append(output)):
            yield distributions
