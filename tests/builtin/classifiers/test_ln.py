import numpy as np
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose

from builtin.references import draw_linear_weights
from builtin.seeded_features import (
    DIMENSIONS,
    QUERIES,
    SESSIONS,
    draw_classes,
    generator_of,
    logits_of,
    make_session,
    teach,
    unit,
)
from fscil_builtin.classifiers.ln import LightweightNetwork

BATCH_SIZE = 256
WIDTH = 32


class ReferenceNetwork:
    """FeSSSS's network in float64, with the departures that `ln` documents. It draws in the same order as `ln`."""

    def __init__(self, base_classes, steps, lr):
        generator = generator_of(0)
        self.classes = [unit(features) for features in base_classes]
        self.hidden = draw_linear_weights(generator, WIDTH, DIMENSIONS)
        self.hidden_bias = torch.zeros(WIDTH, dtype=torch.float64)
        self.output = draw_linear_weights(generator, len(base_classes), WIDTH)
        self.output_bias = torch.zeros(len(base_classes), dtype=torch.float64)
        self.train(generator, steps, lr, old_classes=0)

    def add_session(self, number, classes, steps, lr):
        old_classes = len(self.classes)
        self.classes += [unit(features) for features in classes]
        self.output = F.pad(self.output.detach(), (0, 0, 0, len(classes)))
        self.output_bias = F.pad(self.output_bias.detach(), (0, len(classes)))
        self.train(generator_of(number), steps, lr, old_classes)

    def remove_first_class(self):
        del self.classes[0]
        self.output = self.output[1:]
        self.output_bias = self.output_bias[1:]

    def logits(self, unit_features):
        hidden = torch.tensor(unit_features) @ self.hidden.T + self.hidden_bias
        return hidden @ self.output.T + self.output_bias

    def train(self, generator, steps, lr, old_classes):
        layers = [self.hidden, self.hidden_bias, self.output, self.output_bias]
        optimiser = torch.optim.Adam([layer.requires_grad_() for layer in layers], lr)
        for _ in range(steps):
            inputs, labels = self.draw_batch(generator, old_classes)
            optimiser.zero_grad()
            F.cross_entropy(self.logits(inputs), labels).backward()
            optimiser.step()

    def draw_batch(self, generator, old_classes):
        """Draw all classes equally often: a new class from its images, and an old one from its Gaussian."""
        labels = torch.randint(len(self.classes), (BATCH_SIZE,), generator=generator)
        picks = torch.randint(2**31, (BATCH_SIZE,), generator=generator).tolist()
        if old_classes > 0:
            noise = torch.randn(BATCH_SIZE, DIMENSIONS, generator=generator).numpy()

        inputs = []
        for row, label in enumerate(labels.tolist()):
            features = self.classes[label]
            if label < old_classes:
                inputs.append(features.mean(0) + features.std(0) * noise[row])
            else:
                inputs.append(features[picks[row] % len(features)])
        return np.array(inputs), labels


def test_ln_trains_two_linear_layers_and_replays_old_classes_from_gaussians():
    reference = ReferenceNetwork(SESSIONS[0], steps=20, lr=0.01)
    reference.add_session(1, SESSIONS[1], steps=15, lr=0.005)
    reference.add_session(2, SESSIONS[2], steps=15, lr=0.005)

    head = teach(LightweightNetwork(steps=20, lr=0.01, session_steps=15, session_lr=0.005))
    assert_allclose(logits_of(head), reference.logits(unit(QUERIES)).detach(), atol=1e-3)


def test_ln_trains_on_the_base_session_for_at_least_ten_epochs():
    classes = draw_classes([BATCH_SIZE] * 2)
    reference = ReferenceNetwork(classes, steps=20, lr=0.01)
    head = teach(LightweightNetwork(steps=1, lr=0.01), [classes])
    assert_allclose(logits_of(head), reference.logits(unit(QUERIES)).detach(), atol=1e-3)


def test_ln_replays_only_the_remaining_classes_after_a_removal():
    reference = ReferenceNetwork(SESSIONS[0], steps=20, lr=0.01)
    reference.remove_first_class()
    reference.add_session(1, SESSIONS[1], steps=15, lr=0.005)

    head = teach(LightweightNetwork(steps=20, lr=0.01, session_steps=15, session_lr=0.005), SESSIONS[:1])
    head.remove_class(0)
    head.on_session(make_session(1, SESSIONS[1], known=3))
    assert_allclose(logits_of(head), reference.logits(unit(QUERIES)).detach(), atol=1e-3)
