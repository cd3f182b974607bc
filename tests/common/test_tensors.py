import torch
from hypothesis import given
from hypothesis import strategies as st

from fscil_plugins._common.tensors import load_tensors, save_tensors


@given(st.lists(st.integers(0, 4), max_size=3), st.sampled_from([torch.float32, torch.int64, torch.uint8, torch.bool]))
def test_views_transposes_and_scalars_survive_saving(tmp_path_factory, shape, dtype):
    whole = torch.arange(torch.Size(shape).numel()).reshape(shape).to(dtype)
    tensors = {
        "whole": whole,
        "same": whole,
        "turned": whole.permute(list(range(len(shape)))[::-1]),
        "view": whole.flatten()[::2],
    }
    save_tensors(file := tmp_path_factory.getbasetemp() / "views.safetensors", tensors)
    torch.testing.assert_close(load_tensors(file)[0], tensors)
