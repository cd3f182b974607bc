from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.lr_scheduler import MultiStepLR

from fscil_plugins import Method, Queries, Session, Training, hookimpl, option
from fscil_plugins.training import Batch, Stage, run_stage, shuffled_batches

from .._maths import append, unit
from .._random import normal
from ._resnet import split_before_last_block
from ._topic_losses import anchor_loss, max_loss, min_loss
from ._topic_training import TopicTraining, as_bytes

_FIRST_DEVIATION = 1e-3
_CENTRE_RATE = 0.1
_EPOCHS_AT_LOWER_RATE = 10


class Topic(TopicTraining, Method):
    """Tunes the last block in every session, while the images of a neural gas hold the old features in place.

    It stores an image for each node, and some shots of each novel class. As in the released script, features have unit
    length, batch norm and the old classes' weights are frozen, and the anchors are held where the last session left
    them. The authors withhold the gas and the min-max loss, so these follow the paper.

    It departs from the script in five ways. It keeps the last epoch, instead of the best one on test data. The base
    session trains a cosine head. The gas is fitted by its batch rule, and weights an anchor by its inverse variances.
    The shots of earlier sessions are anchors too, as in the paper. A new class's neighbour is the nearest node of
    another class in each step, and not a stored edge.
    """

    paper = "Tao et al., 2020 (TOPIC)"
    reads = ()
    quick_options: ClassVar = {"epochs": 1, "nodes": 8, "session_epochs": 2}

    session_epochs: int = option(
        70, "The number of epochs in each later session. The last ten have a tenth of the rate.", least=1, recipe=False
    )
    session_lr: float = option(0.1, "The learning rate of the new classes' weights.", above=0, recipe=False)
    block_lr: float = option(0.1, "The learning rate of the last block in later sessions.", above=0, recipe=False)
    anchor_weight: float = option(350.0, "The weight of the anchor loss.", least=0, recipe=False)
    min_weight: float = option(0.3, "The weight of the loss that draws a new class together.", least=0, recipe=False)
    max_weight: float = option(
        1e-4, "The weight of the loss that pushes it from its neighbours.", least=0, recipe=False
    )
    margin: float = option(0.5, "The distance up to which a neighbour pushes.", least=0, recipe=False)
    kept_shots: int = option(5, "The number of images of each novel class that become anchors.", least=0, recipe=False)

    @property
    def stored_images(self) -> int:
        return 0 if self.anchors is None else len(self.anchors)

    @hookimpl
    def train_session(self, training: Training) -> None:
        frozen, block = split_before_last_block(training.network.eval())
        frozen.requires_grad_(False)
        new_labels = torch.arange(training.known, training.classes, device=training.device)
        new_weights = nn.Parameter(_FIRST_DEVIATION * normal(training.generator, len(new_labels), training.dimensions))
        with torch.no_grad():
            anchors = [frozen(training.images.normalise(part / 255)) for part in self.anchors.split(self.batch_size)]
            anchor_maps = torch.cat(anchors)
            places = unit(block(anchor_maps))
            shots = unit(torch.cat([training.network(batch) for batch in training.images.batches()]))
        centres = nn.Parameter(torch.stack([shots[training.labels == label].mean(0) for label in new_labels]), False)
        node_labels = append(self.anchor_labels, new_labels)

        def loss(batch: Batch) -> Tensor:
            features = unit(block(frozen(batch.view())).float())
            logits = torch.cat([features.detach() @ self.weights.T, features @ new_weights.T], 1)
            batch.record_accuracy(logits)
            with torch.autocast(training.device.type, enabled=False):  # In bf16, rounding would outweigh the drift.
                _move_centres(centres, features.detach(), batch.labels - training.known)
                nodes = append(places, centres)
                return (
                    F.cross_entropy(logits.float(), batch.labels)
                    + self.anchor_weight * anchor_loss(unit(block(anchor_maps)), places, self.firmness)
                    + self.min_weight * min_loss(features, centres[batch.labels - training.known])
                    + self.max_weight * max_loss(features, batch.labels, nodes, node_labels, self.margin)
                )

        optimiser = self.new_optimiser(
            [{"params": [new_weights], "lr": self.session_lr}, {"params": block.parameters(), "lr": self.block_lr}]
        )
        stage = Stage(
            name=training.main_stage,
            modules=nn.ModuleList([block, nn.ParameterList([new_weights, centres])]),
            optimiser=optimiser,
            epochs=self.session_epochs,
            batches=lambda: shuffled_batches(len(training.labels), self.batch_size, training.generator),
            loss=loss,
            schedule=MultiStepLR(optimiser, [max(1, self.session_epochs - _EPOCHS_AT_LOWER_RATE)]),
            train_mode=False,
        )
        run_stage(training, stage)
        self.weights = append(self.weights, new_weights.detach())
        self._keep_shots(training, new_labels)

    def _keep_shots(self, training: Training, new_labels: Tensor) -> None:
        rows = torch.cat([(training.labels == label).nonzero()[: self.kept_shots, 0] for label in new_labels])
        if len(rows):
            self.anchors = append(self.anchors, as_bytes(training.images.select(rows.tolist())))
            self.anchor_labels = append(self.anchor_labels, training.labels[rows])
            self.firmness = append(self.firmness, self.firmness.new_ones(len(rows), training.dimensions))

    @hookimpl
    def after_base(self, session: Session) -> None:
        """Training has left the weights."""

    @hookimpl
    def on_session(self, session: Session) -> None:
        """Training has left the weights."""

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return unit(queries.features) @ self.weights.T

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.weights


def _move_centres(centres: Tensor, features: Tensor, rows: Tensor) -> None:
    """Move each new class's node towards the mean of its features in this step, if it has any."""
    members = F.one_hot(rows, len(centres)).to(features.dtype).T
    counts = members.sum(1, keepdim=True)
    centres.add_(_CENTRE_RATE * (members @ features - counts * centres) / counts.clamp(min=1))
