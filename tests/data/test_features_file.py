import numpy as np
import pytest
import torch
from safetensors.torch import load_file


@pytest.mark.parametrize("name", ["my features.npz", "features.PT"])
def test_features_in_another_format_get_a_conversion_that_works(fscil, features, tmp_path, name):
    arrays = {key.replace(".", "_"): tensor for key, tensor in load_file(features).items()}
    file = tmp_path / name
    if name.endswith(".npz"):
        np.savez(file, **arrays)
    else:
        torch.save(arrays, file)
    assert fscil("fit", file, "--model", tmp_path / "model").refused("Convert it")
    refusal = fscil("run", "--plugins", "dino,np", "--dataset", file, "--base", 6, "--ways", 2)
    assert refusal.refused("Convert it")

    exec(refusal.err.partition("\n")[2], {})
    torch.testing.assert_close(load_file(file.with_suffix(".safetensors")), load_file(features))
