import numpy as np
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose

from builtin.references import attention_once_per_image
from builtin.seeded_features import BASE, CLASSES, DIMENSIONS, QUERIES, generator_of, logits_of, means_of, teach, unit
from fscil_builtin.classifiers.gat import GraphAttention

QUERIES_PER_CLASS = 5
ROOT_MEAN_SQUARE = np.sqrt(np.square(np.concatenate(BASE)).mean())


def scaled(features):
    return torch.tensor(np.array(features) / ROOT_MEAN_SQUARE)


def draw_initial_weights(generator):
    weights = {}
    for name in ("query", "key", "value", "output"):
        weights[name] = torch.randn(DIMENSIONS, DIMENSIONS, generator=generator) / np.sqrt(DIMENSIONS)
    weights["output"] = torch.zeros(DIMENSIONS, DIMENSIONS)
    weights["bias"] = torch.zeros(DIMENSIONS)
    weights["gain"] = torch.ones(DIMENSIONS)
    weights["shift"] = torch.zeros(DIMENSIONS)
    return {name: weight.double().requires_grad_() for name, weight in weights.items()}


def draw_episode(generator, ways, shots):
    """Return the prototypes and the queries. The second half of the classes have prototypes of a few shots."""
    labels = torch.randperm(len(BASE), generator=generator)[:ways].tolist()
    sort_keys = torch.rand(ways, max(len(features) for features in BASE), generator=generator).numpy()
    prototypes = []
    queries = []
    for index, label in enumerate(labels):
        features = BASE[label]
        shuffled = features[sort_keys[index, : len(features)].argsort()]
        support = features if index < ways // 2 else shuffled[:shots]
        prototypes.append(support.mean(0))
        queries.extend(shuffled[shots : shots + QUERIES_PER_CLASS])
    return scaled(prototypes), scaled(queries)


def meta_train(episodes, ways, shots, lr):
    """Train the attention in float64, drawing in the same order as `gat`."""
    generator = generator_of(0)
    weights = draw_initial_weights(generator)
    optimiser = torch.optim.Adam(weights.values(), lr)
    targets = torch.arange(ways).repeat_interleave(QUERIES_PER_CLASS)
    for _ in range(episodes):
        prototypes, queries = draw_episode(generator, ways, shots)
        optimiser.zero_grad()
        F.cross_entropy(attention_once_per_image(weights, prototypes, queries), targets).backward()
        optimiser.step()
    return weights


def test_untrained_gat_takes_cosines_with_centred_prototypes():
    def centred(vectors):
        return vectors - vectors.mean(1, keepdims=True)

    expected = 16 * unit(centred(QUERIES)) @ unit(centred(means_of(CLASSES))).T
    assert_allclose(logits_of(teach(GraphAttention(episodes=0))), expected, atol=1e-3)


def test_gat_trains_its_attention_on_pseudo_incremental_episodes():
    options = {"episodes": 8, "ways": 3, "shots": 2, "lr": 0.01}
    expected = attention_once_per_image(meta_train(**options), scaled(means_of(CLASSES)), scaled(QUERIES)).detach()

    found = logits_of(teach(GraphAttention(**options)))
    assert_allclose(found, expected, atol=0.02)
    assert np.abs(found - logits_of(teach(GraphAttention(episodes=0)))).max() > 1
