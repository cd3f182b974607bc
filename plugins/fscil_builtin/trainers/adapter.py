from typing import Any, Literal

from torch import Tensor, nn

from fscil_plugins import FscilError, hookimpl, option

from .cosine import Cosine


class _AdaptedBlock(nn.Module):
    """A transformer block with a bottleneck beside its MLP. It starts as the block that it wraps."""

    def __init__(self, block: Any, width: int) -> None:
        super().__init__()
        self.block, dimensions = block, block.norm2.weight.shape[0]
        up = nn.Linear(width, dimensions)
        nn.init.zeros_(up.weight)
        nn.init.zeros_(up.bias)
        self.adapter = nn.Sequential(nn.Linear(dimensions, width), nn.ReLU(), nn.Dropout(0.1), up)

    def forward(self, tokens: Tensor) -> Tensor:
        block = self.block
        tokens = tokens + block.ls1(block.attn(block.norm1(tokens)))
        return tokens + block.ls2(block.mlp(block.norm2(tokens))) + 0.1 * self.adapter(tokens)


class Adapter(Cosine):
    """Tunes a frozen ViT in the base session, through a small adapter beside each MLP.

    The settings are the calibration paper's. Images are augmented and normalised as the benchmark says.
    """

    paper = "Chen et al., 2022 (AdaptFormer), as used by Goswami et al., 2024"
    check_backbone = "dino"

    epochs: int = 40
    batch_size: int = 48
    lr: float = 0.01
    nesterov: bool = False
    schedule: Literal["steps", "cosine"] = "cosine"
    learn_scale: bool = True
    width: int = option(64, "The adapters' bottleneck.", least=1)

    @hookimpl
    def prepare_network(self, network: nn.Module) -> None:
        blocks = getattr(network, "blocks", None)
        parts = ("norm1", "attn", "ls1", "norm2", "mlp", "ls2")
        if not isinstance(blocks, nn.Sequential) or not all(hasattr(blocks[0], part) for part in parts):
            raise FscilError("Adapters need a plain vision transformer as their backbone, such as dino.")
        network.requires_grad_(False)
        network.blocks = nn.Sequential(*(_AdaptedBlock(block, self.width) for block in blocks))
