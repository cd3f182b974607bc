from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from fscil_plugins import Method, Queries, Session, Training, hookimpl, learned, option
from fscil_plugins.training import Batch, ClassSampler, LoopTrainer, Stage, run_stage

from .._maths import append
from .._random import integers
from ._cfscil_losses import alignment, episode_loss, nudging_loss, similarities
from ._resnet import freeze_first_stages

# The authors' rate falls tenfold after 30,000 and 60,000 of their 70,000 episodes.
_META_MILESTONES = (3 / 7, 6 / 7)
_META_DECAY = 0.1

_REFIT_STEPS_BY_MODE = {1: 0, 2: 10, 3: 50}
_NUDGING_STEPS = 100
_NUDGING_LR = 0.1
_SESSION_MOMENTUM = 0.9
_REFIT_WEIGHT_DECAY = 5e-4


def nudged(prototypes: Tensor) -> Tensor:
    """Return the prototypes once they are nearly orthogonal."""
    moved = prototypes.clone().requires_grad_()
    optimiser = torch.optim.SGD([moved], _NUDGING_LR, _SESSION_MOMENTUM, nesterov=True)
    for _ in range(_NUDGING_STEPS):
        optimiser.zero_grad()
        nudging_loss(moved, prototypes).backward()
        optimiser.step()
    return moved.detach()


class CFscil(LoopTrainer, Method):
    """Meta-trains a linear layer towards orthogonal classes. Later sessions refit that layer on the class means.

    It departs from the released code in five ways. Both stages keep their last epoch, instead of the best one on test
    data. Images are augmented as the benchmark prescribes. An episode's prototype is the mean of its shots, as in the
    paper, and not their sum. A base class's mean is of all its images, and not of 100 or 200. Each session's refitting
    starts without momentum.
    """

    paper = "Hersche et al., 2022 (C-FSCIL)"
    quick_options: ClassVar = {"epochs": 1, "meta_epochs": 1, "episodes": 2, "shots": 2, "width": 32}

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
    mode: int = option(
        3,
        "What a session refits the layer to: 1 is no refitting, 2 the prototypes' signs, and 3 nudged prototypes.",
        least=1,
        most=3,
        recipe=False,
    )
    refit_lr: float = option(0.01, "The layer's learning rate in refitting.", above=0, recipe=False)
    temperature: float = 0.1

    projection: nn.Linear = learned(build=lambda self, state: nn.Linear(*state["weight"].T.shape))
    means: Tensor = learned()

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

    @hookimpl
    def after_base(self, session: Session) -> None:
        self.means = session.class_means()
        self._refit()

    @hookimpl
    def on_session(self, session: Session) -> None:
        self.means = append(self.means, session.class_means())
        self._refit()

    def _refit(self) -> None:
        prototypes = self.projection(self.means).detach()
        targets = nudged(prototypes) if self.mode == 3 else prototypes.sign()
        optimiser = torch.optim.SGD(
            self.projection.parameters(),
            self.refit_lr,
            _SESSION_MOMENTUM,
            weight_decay=_REFIT_WEIGHT_DECAY,
            nesterov=True,
        )
        for _ in range(_REFIT_STEPS_BY_MODE[self.mode]):
            optimiser.zero_grad()
            (-alignment(self.projection(self.means), targets)).backward()
            optimiser.step()

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return similarities(self.projection(queries.features), self.projection(self.means)).abs()
