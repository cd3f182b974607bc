import torch

from fscil_plugins.training import ClassSampler, shuffled_batches

LABELS = torch.tensor([2, 0, 1, 0, 2, 0, 2, 0, 3, 3, 3])


def test_shuffled_batches_hold_every_image_once_and_none_is_tiny(generator):
    batches = shuffled_batches(9, 4, generator)
    assert [len(batch) for batch in batches] == [3, 3, 3]
    assert sorted(torch.cat(batches).tolist()) == list(range(9)) != torch.cat(batches).tolist()


def test_an_episode_has_different_classes_and_repeats_an_image_only_if_it_must(generator):
    drawn_classes = set()
    for _ in range(20):
        rows = ClassSampler(LABELS).episode(2, 3, generator)
        first, second = (set(LABELS[class_rows].tolist()) for class_rows in rows)
        assert len(first) == len(second) == 1 and first != second
        assert [len(set(class_rows.tolist())) for class_rows in rows] == [
            1 if one == {1} else 3 for one in (first, second)
        ]
        drawn_classes |= first | second
    assert drawn_classes == {0, 1, 2, 3}


def test_an_episode_of_too_many_ways_has_every_class(generator):
    assert sorted(LABELS[ClassSampler(LABELS).episode(9, 1, generator)[:, 0]].tolist()) == [0, 1, 2, 3]
