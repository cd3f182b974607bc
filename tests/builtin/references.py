"""The formulas that the tests of several plugins compare with. They use nothing from `fscil_builtin`."""

import math

import numpy as np
import torch
import torch.nn.functional as F

from builtin.seeded_features import softmax, unit


def cross_entropy(logits, target):
    """Return the cross-entropy of one list of logits."""
    return -math.log(softmax(logits)[target])


def covariance_of(features):
    if len(features) == 1:
        return np.zeros((features.shape[1], features.shape[1]))
    return np.cov(features.T)


def teen_weights(novel_mean, base_means):
    return softmax(16 * unit(base_means) @ unit(novel_mean))


def teen_prototype(novel_mean, base_means, alpha):
    borrowed = teen_weights(novel_mean, base_means) @ unit(base_means)
    return alpha * unit(novel_mean) + (1 - alpha) * unit(borrowed)


def calibrated_covariance(novel_features, base_classes, beta):
    base_means = np.array([features.mean(0) for features in base_classes])
    weights = teen_weights(novel_features.mean(0), base_means)
    borrowed = sum(weight * covariance_of(features) for weight, features in zip(weights, base_classes, strict=True))
    return beta * (covariance_of(novel_features) + borrowed)


def attention_once_per_image(weights, prototypes, features):
    """Return CEC's logits, by running its attention over the prototypes and one image at a time."""
    dimensions = prototypes.shape[1]
    logits = []
    for image in features:
        stacked = torch.cat([prototypes, image[None]])
        scores = (stacked @ weights["query"]) @ (stacked @ weights["key"]).T / math.sqrt(dimensions)
        attended = scores.softmax(1) @ stacked @ weights["value"] @ weights["output"] + weights["bias"]
        outputs = F.layer_norm(stacked + attended, (dimensions,), weights["gain"], weights["shift"])
        logits.append(16 * F.cosine_similarity(outputs[-1:], outputs[:-1]))
    return torch.stack(logits)


def draw_linear_weights(generator, outputs, inputs):
    """Draw a matrix from the distribution with which `nn.Linear` starts, and return it in float64."""
    bound = 1 / math.sqrt(inputs)
    return torch.empty(outputs, inputs).uniform_(-bound, bound, generator=generator).double()


def assert_near(tensor, expected):
    """Compare a tensor with a number or a list of numbers."""
    np.testing.assert_allclose(tensor.detach(), expected, rtol=1e-4, atol=1e-5)
