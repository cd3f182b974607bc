"""C-FSCIL's two stages of training."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from fscil_plugins import Training, hookimpl, learned, option
from fscil_plugins.training import Batch, ClassSampler, LoopTrainer, Stage, run_stage

from .._random import integers
from ._cfscil_losses import episode_loss, similarities
from ._resnet import freeze_first_stages

# The authors' rate falls tenfold after 30,000 and 60,000 of their 70,000 episodes.
_META_MILESTONES = (3 / 7, 6 / 7)
_META_DECAY = 0.1


class CFscilTraining(LoopTrainer):
    """The part of `cfscil` that decides the network. Editing the head in cfscil.py trains nothing again."""

    epochs: int = 120
    lr: float = 0.01
    milestones: tuple[float, ...] = (0.25, 0.5, 0.75)
    width: int = option(512, "The number of outputs of the linear layer.", least=1)
    frozen_stages: int = option(0, "The number of a ResNet's stages that are frozen, together with its stem.", least=0)
    meta_epochs: int = option(70, "The number of epochs in the second stage, which starts at the rate `lr`.", least=0)
    episodes: int = option(1000, "The number of episodes per epoch of the second stage.", least=1)
    ways: int = option(60, "The number of classes per episode.", least=2)
    shots: int = option(5, "The number of images behind each prototype of an episode.", least=1)
    queries: int = option(10, "The number of query images per episode, of all its classes together.", least=2)

    projection: nn.Linear = learned(build=lambda self, state: nn.Linear(*state["weight"].T.shape))

    @hookimpl
    def train_base(self, training: Training) -> None:
        self.projection = nn.Linear(training.dimensions, self.width, device=training.device)
        nn.init.xavier_uniform_(self.projection.weight)
        nn.init.zeros_(self.projection.bias)
        frozen_layers = freeze_first_stages(training.network, self.frozen_stages)
        self._pretrain(training, frozen_layers)
        self._meta_train(training, frozen_layers)

    def _pretrain(self, training: Training, frozen_layers: nn.Module) -> None:
        head = nn.Sequential(
            self.projection, nn.Linear(self.width, training.classes, bias=False, device=training.device)
        )
        network = self.fixed_shape_network(training)

        def loss(batch: Batch) -> Tensor:
            logits = head(network(batch.view()))
            batch.record_accuracy(logits)
            return F.cross_entropy(logits, batch.labels)

        self.fit(training, head, loss, before_epoch=frozen_layers.eval)

    def _meta_train(self, training: Training, frozen_layers: nn.Module) -> None:
        embedding = nn.Sequential(training.network, self.projection)
        sampler = ClassSampler(training.labels)
        ways = min(self.ways, training.classes)
        supports = ways * self.shots

        def draw_episode() -> Tensor:
            """Return each class's shots, followed by the queries, which are other images of random classes."""
            rows = sampler.episode(ways, self.shots + self.queries, training.generator)
            query_classes = integers(training.generator, ways, self.queries)
            query_columns = self.shots + torch.arange(self.queries, device=training.device)
            return torch.cat([rows[:, : self.shots].flatten(), rows[query_classes, query_columns]])

        def loss(batch: Batch) -> Tensor:
            images = batch.view()
            with torch.no_grad():
                prototypes = embedding.eval()(images[:supports]).unflatten(0, (ways, self.shots)).mean(1)
            torch.clear_autocast_cache()  # It may hold the weights as they were cast above, without gradients.
            embedding.train()
            frozen_layers.eval()
            scores = similarities(embedding(images[supports:]), prototypes)
            targets = (batch.labels[supports:, None] == batch.labels[: supports : self.shots]).byte().argmax(1)
            batch.record_accuracy(scores.abs(), targets)
            return episode_loss(scores, targets)

        optimiser = self.new_optimiser([one for one in embedding.parameters() if one.requires_grad])
        stage = Stage(
            name="episodes",
            modules=embedding,
            optimiser=optimiser,
            epochs=self.meta_epochs,
            batches=lambda: [draw_episode() for _ in range(self.episodes)],
            loss=loss,
            schedule=LambdaLR(optimiser, self._meta_rate_factor),
            augmentation=self.augment,
        )
        run_stage(training, stage)

    def _meta_rate_factor(self, epoch: int) -> float:
        passed = [share for share in _META_MILESTONES if epoch >= max(1, round(share * self.meta_epochs))]
        return _META_DECAY ** len(passed)
