"""The default model knows a class's several looks, and isn't misled by bursts. Other species stand in for looks."""

import numpy as np
import pytest
import torch

from fscil_plugins import find_looks, fit


def named(groups, first=0):
    return {f"{label:02}": rows for label, rows in enumerate(groups, first)}


def recall(model, queries, **settings):
    shares = [np.mean([one.label == name for one in model.predict(rows, **settings)]) for name, rows in queries.items()]
    return 100 * np.mean(shares)


def unfamiliar(model, groups):
    return 100 * np.mean([answer.unfamiliar for answer in model.predict(torch.cat(groups), top=1)])


def bursts(rows, frames):
    """Each row several times, with as much noise as shifting a photo gives."""
    copies = rows.repeat_interleave(frames, 0)
    noise = torch.randn(copies.shape, generator=torch.Generator().manual_seed(len(rows)))
    return copies + 0.14 * copies.norm(dim=1, keepdim=True) * noise / noise.norm(dim=1, keepdim=True)


def test_scenes_and_looks_are_found(real):
    train, _ = real("flowers-dinov2")
    groups = [torch.cat([train[10][:4], train[20][:3]]), bursts(train[30][:3], 4), *(rows[:6] for rows in train[40:46])]
    labels = torch.repeat_interleave(torch.tensor([len(rows) for rows in groups]))
    shuffled = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    looks = find_looks(torch.cat(groups)[shuffled], labels[shuffled])
    assert looks.class_of_look.tolist() == [0, 0, 1, 2, 3, 4, 5, 6, 7]
    assert sorted(looks.look_of_scene.bincount()[:2].tolist()) == [3, 4]
    assert looks.scene_of_photo.bincount()[looks.class_of_scene == 1].tolist() == [4, 4, 4]
    assert torch.equal(looks.class_of_scene[looks.scene_of_photo], labels[shuffled])


def test_rows_of_few_dimensions_make_no_bursts():
    rows = torch.randn(200, 2, generator=torch.Generator().manual_seed(0))
    assert len(find_looks(rows, (rows[:, 0] > 0).long()).look_of_scene) == 200


@pytest.mark.slow
def test_classes_of_four_looks_gain_and_ordinary_ones_lose_nothing(real):
    train, test = real("cub-dinov2")
    several = named([torch.cat([rows[:5] for rows in train[name::25]]) for name in range(25)])
    queries = named([torch.cat(test[name::25]) for name in range(25)])
    assert recall(fit(several), queries) > recall(fit(several, "whitened"), queries) + 6
    ordinary, queries = named([rows[:10] for rows in train[:40]]), named(test[:40])
    assert recall(fit(ordinary), queries) > recall(fit(ordinary, "whitened"), queries) - 1


def test_a_second_look_is_familiar_once_it_is_taught(real):
    train, test = real("flowers-dinov2")
    model = fit(named([rows[:20] for rows in train[:15]]))
    assert unfamiliar(model, test[70:80]) > 90
    model.add(named([rows[:3] for rows in train[70:80]]), extend=True)
    assert recall(model, named(test[70:80]), reject=0.05) > 70
    assert unfamiliar(model, test[30:60]) > 85


def test_a_class_of_one_photo_is_mostly_familiar(real):
    """The cosine with one photo is lower than that with a mean of many. Uncorrected, it rejects half of these."""
    train, test = real("cub-dinov2")
    model = fit(named([rows[:12] for rows in train[:40:5]] + [rows[:1] for rows in train[40::8]]))
    assert unfamiliar(model, test[40::8]) < 33


@pytest.mark.parametrize(("scenes", "frames"), [(4, 5), (2, 10)])
def test_bursts_leave_the_rate_of_false_rejections_as_asked(real, scenes, frames):
    train, test = real("flowers-dinov2")
    model = fit(named([bursts(rows[:scenes], frames) for rows in train[:40]]))
    assert unfamiliar(model, test[:40]) < 10
    assert unfamiliar(model, test[60:90]) > 50


def test_classes_of_a_single_burst_do_not_make_everything_unknown(real):
    train, test = real("flowers-dinov2")
    model = fit(named([bursts(rows[:1], 10) for rows in train[:40]]))
    assert unfamiliar(model, test[:40]) < 20
    assert unfamiliar(model, test[60:90]) > 50


def test_one_long_burst_beside_a_few_photos_leaves_that_rate_too(real):
    train, test = real("cub-dinov2")
    model = fit(named([torch.cat([bursts(rows[:1], 40), rows[1:5]]) for rows in train[:60:3]]))
    assert unfamiliar(model, test[:60:3]) < 10


@pytest.mark.parametrize(("classes", "photos"), [(25, 2), (2, 25), (13, 4)])
def test_any_model_of_50_images_rejects(real, classes, photos):
    train, test = real("cub-dinov2")
    model = fit(named([rows[:photos] for rows in train[: 4 * classes : 4]]))
    flowers, _ = real("flowers-dinov2")
    assert unfamiliar(model, test[: 4 * classes : 4]) < 15
    assert unfamiliar(model, flowers[:20]) > 95


def test_an_answer_has_its_nearest_photos_and_keeps_its_label_unless_rejected(real):
    train, test = real("flowers-dinov2")
    model = fit(named([rows[:10] for rows in train[:6]]))
    known, strange = model.predict(torch.stack([test[2][0], test[50][0]]))
    cosines, rows = torch.cosine_similarity(train[2][:10], test[2][:1]).topk(3)
    assert [(photo.label, photo.file) for photo, _ in known.nearest] == [("02", f"row {20 + row}") for row in rows]
    assert [similarity for _, similarity in known.nearest] == pytest.approx(cosines.tolist(), abs=1e-5)
    assert (known.unfamiliar, strange.unfamiliar) == (False, True) and known.familiarity > strange.familiarity
    assert strange.label == strange.top[0][0]
    assert model.predict(test[50][:1], reject=0.05)[0].label is None
