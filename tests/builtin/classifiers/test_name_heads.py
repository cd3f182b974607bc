"""The heads that read the class names, on real features with names that are made of other images' features."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

from builtin.seeded_features import (
    BASE,
    CLASSES,
    DIMENSIONS,
    NOVEL,
    QUERIES,
    as_tensor,
    logits_of,
    make_session,
    means_of,
    softmax,
    teach,
    unit,
)
from fscil_builtin.classifiers.bimc import BiMC
from fscil_builtin.classifiers.whitened import Whitened
from fscil_builtin.classifiers.whitened_text import WhitenedText
from fscil_builtin.classifiers.zeroshot import ZeroShot
from fscil_plugins import run

TEXT = slice(DIMENSIONS // 2, None)  # The first columns are of a backbone without a text side.
NAMES = np.zeros((len(CLASSES), DIMENSIONS))
NAMES[:, TEXT] = unit(means_of(CLASSES)[:, TEXT] + 0.1 * np.random.default_rng(0).normal(size=NAMES[:, TEXT].shape))


def taught(head, base=BASE, novel=NOVEL, names=NAMES):
    for number, (hook, classes, known) in enumerate([(head.after_base, base, 0), (head.on_session, novel, len(base))]):
        hook(make_session(number, classes, known=known, name_features=as_tensor(names[: known + len(classes)])))
    return head


def test_zeroshot_takes_the_cosines_of_the_text_sides_columns():
    np.testing.assert_allclose(logits_of(taught(ZeroShot())), unit(QUERIES[:, TEXT]) @ NAMES[:, TEXT].T, atol=1e-5)


def test_bimc_blends_names_and_calibrated_prototypes():
    base, novel = (unit(means_of([unit(one[:, TEXT]) for one in classes])) for classes in (BASE, NOVEL))
    novel = unit(0.9 * novel + 0.1 * unit(softmax(16 * novel @ base.T) @ base))
    weights = unit(0.65 * NAMES[:, TEXT] + 0.35 * np.concatenate([base, novel]))
    np.testing.assert_allclose(logits_of(taught(BiMC())), unit(QUERIES[:, TEXT]) @ weights.T, atol=1e-5)


def test_whitened_texts_edits_of_a_novel_class_are_exact():
    edited = taught(WhitenedText(), novel=[NOVEL[0][:2], *NOVEL[1:]])
    edited.add_shots(len(BASE), as_tensor(NOVEL[0][2:]))
    edited.remove_class(len(BASE) + 1)
    direct = taught(WhitenedText(), novel=[NOVEL[0], *NOVEL[2:]], names=np.delete(NAMES, len(BASE) + 1, 0))
    assert direct.weighted_names.any()
    np.testing.assert_allclose(logits_of(edited), logits_of(direct), atol=1e-4)


def test_whitened_text_trusts_the_images_in_full_where_a_name_does_not_fit():
    wrong = np.concatenate([NAMES[:-1], -NAMES[-1:]])
    named, misnamed, plain = taught(WhitenedText()), taught(WhitenedText(), names=wrong), teach(Whitened())
    # The last class has one image, and a name that fits is worth another.
    np.testing.assert_allclose(named.weights[-1], plain.weights[-1] / 2, atol=1e-5)
    np.testing.assert_allclose(misnamed.weights[-1], plain.weights[-1], atol=1e-5)


@pytest.fixture(scope="module")
def last_of(data, tmp_path_factory):
    """CUB's first 40 classes. A class's name is the mean of ten training images that no session has."""
    tensors = load_file(data / "features/cub-resnet18.safetensors")
    train, labels = F.normalize(tensors["train.features"].float()[:, :128]), tensors["train.labels"]
    rows = [(labels == label).nonzero()[:, 0] for label in range(40)]
    names = torch.stack([train[one[20:]].mean(0) for one in rows])
    kept, tested = torch.cat([one[:20] for one in rows]), tensors["test.labels"] < 40
    file = tmp_path_factory.mktemp("names") / "cub.safetensors"

    def last_of(head, change=torch.clone, shots=5):
        parts = {"train.features": train[kept], "train.labels": labels[kept], "names.features": change(names)}
        parts |= {
            "test.features": tensors["test.features"][tested, :128],
            "test.labels": tensors["test.labels"][tested],
        }
        save_file(parts, file)
        result = run(head, dataset=file, base=24, ways=16, shots=shots, draw="random", seeds=[0, 1])
        return result["summary"]["last"]["mean"]

    return last_of


def noise_like(names):
    return torch.randn(names.shape, generator=torch.Generator().manual_seed(0))


def test_whitened_text_gains_from_right_names(last_of):
    assert last_of("whitened-text", shots=1) > last_of("whitened", shots=1) + 2


@pytest.mark.parametrize("shots", [1, 5])
def test_whitened_text_loses_at_most_half_a_point_to_meaningless_or_shuffled_names(last_of, shots):
    plain = last_of("whitened", shots=shots)
    for change in (noise_like, lambda names: names.roll(1, 0), torch.ones_like):
        assert last_of("whitened-text", change, shots) > plain - 0.5


def test_whitened_text_loses_little_where_only_the_novel_names_are_shuffled(last_of):
    shuffled = last_of("whitened-text", lambda names: torch.cat([names[:24], names[24:].roll(1, 0)]), shots=1)
    assert shuffled > last_of("whitened", shots=1) - 0.5
