"""Seeded features, and the means to teach them to a classifier through its hooks."""

import numpy as np
import torch

from fscil_plugins import Queries, Session

CPU = torch.device("cpu")
DIMENSIONS = 12


def draw_classes(counts, *, seed=0, dimensions=DIMENSIONS, spread=0.7):
    """Return an array of features for each count. The classes differ in mean, norm and covariance, and they overlap."""
    random = np.random.default_rng(seed)
    shared_mixing = random.normal(size=(dimensions, dimensions))
    classes = []
    for count in counts:
        mean = 1 + random.normal(size=dimensions)
        mixing = (shared_mixing + 0.5 * random.normal(size=shared_mixing.shape)) / np.sqrt(dimensions)
        features = mean + spread * random.normal(size=(count, dimensions)) @ mixing
        classes.append(random.uniform(0.5, 2) * features)
    return classes


# No two base classes are equally large, and one novel class has a single shot.
CLASSES = draw_classes([14, 20, 17, 11, 5, 3, 5, 1])
BASE = CLASSES[:4]
NOVEL = CLASSES[4:]
SESSIONS = [BASE, NOVEL[:2], NOVEL[2:]]
QUERIES = np.concatenate(draw_classes([3] * 6, seed=1))


def as_tensor(array):
    return torch.tensor(array, dtype=torch.float32)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def softmax(scores):
    powers = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def means_of(classes):
    return np.array([features.mean(0) for features in classes])


def labels_of(classes, first_label=0):
    return first_label + np.repeat(range(len(classes)), [len(features) for features in classes])


def generator_of(session_number):
    """Return the generator that `teach` gives to a session, so that a reference can repeat the random draws."""
    return torch.Generator().manual_seed(session_number)


def make_session(number, classes, *, known, parts=None, exports=None, name_features=None):
    features = as_tensor(np.concatenate(classes))
    return Session(
        features=features,
        labels=torch.tensor(labels_of(classes, known)),
        known=known,
        classes=known + len(classes),
        class_names=[str(label) for label in range(known + len(classes))],
        name_features=name_features,
        total_classes=None,
        parts=parts or (features.shape[1],),
        exports=exports or {},
        declared_exports=tuple(exports or ()),
        images=None,
        device=CPU,
        generator=generator_of(number),
    )


def teach(head, sessions=SESSIONS, *, parts=None, exports=None):
    """Take a classifier through the sessions, each of which is a list of classes, and return it."""
    head.after_base(make_session(0, sessions[0], known=0, parts=parts, exports=exports))
    known = len(sessions[0])
    for number, classes in enumerate(sessions[1:], start=1):
        head.on_session(make_session(number, classes, known=known, parts=parts, exports=exports))
        known += len(classes)
    return head


def logits_of(head, features=QUERIES):
    return head.predict(Queries(features=as_tensor(features), images=None, device=CPU)).numpy()
