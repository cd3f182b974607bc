import pytest
import torch

from fscil_plugins import FscilError, run
from helpers import write_features


def summary_on(file):
    return run("np", dataset=file, base=6, ways=2)["summary"]


def with_nan_in_row_7(features):
    return features.index_fill(0, torch.tensor(7), torch.nan)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"train_features": with_nan_in_row_7}, "NaN or infinite values in the rows 7"),
        ({"test_features": lambda features: features[:, :5].clone()}, "64 dimensions in train.features and 5"),
        ({"train_labels": lambda labels: labels[1:].clone()}, "must be 300 whole numbers"),
        ({"test_labels": lambda labels: labels + 0.5}, "whole numbers"),
        ({"names": ["too", "few"]}, "10 different names"),
    ],
)
def test_the_fault_in_a_features_file_is_named(tmp_path, fault, message):
    with pytest.raises(FscilError, match=message):
        summary_on(write_features(tmp_path / "faulty.safetensors", **fault))


def test_labels_may_start_at_one_and_be_floats(tmp_path, features):
    def shift(labels):
        return labels + 1.0

    shifted = write_features(tmp_path / "shifted.safetensors", train_labels=shift, test_labels=shift)
    assert summary_on(shifted) == summary_on(features)
