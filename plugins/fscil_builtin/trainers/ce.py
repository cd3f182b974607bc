import torch.nn.functional as F
from torch import Tensor, nn

from fscil_plugins import Training, hookimpl, learned, option
from fscil_plugins.training import Batch, LoopTrainer


class CrossEntropy(LoopTrainer):
    """Cross-entropy through a linear head: NoNPC's base session, with the settings of its Table 3.

    The paper doesn't describe the head. It has no bias here, since the paper writes it as one matrix.
    """

    paper = (
        "Oh and Yun, 2022, Demystifying the Base and Novel Performances for Few-shot Class-incremental Learning "
        "(NoNPC, arXiv:2206.10596)"
    )
    exports = ("head",)
    reads = ()

    epochs: int = 200
    batch_size: int = 256
    milestones: tuple[float, ...] = (0.6, 0.8)
    label_smoothing: float = option(0.0, "The share of each target that is spread over all classes.", least=0, most=1)

    head: Tensor = learned()

    @hookimpl
    def train_base(self, training: Training) -> None:
        head = nn.Linear(training.dimensions, training.classes, bias=False, device=training.device)
        network = self.fixed_shape_network(training)

        def loss(batch: Batch) -> Tensor:
            logits = head(network(batch.view()))
            batch.record_accuracy(logits)
            return F.cross_entropy(logits, batch.labels, label_smoothing=self.label_smoothing)

        self.fit(training, head, loss)
        self.head = head.weight.detach()
