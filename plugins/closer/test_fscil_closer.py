import math

import pytest
import torch
from fscil_closer import closeness, contrast

from fscil_plugins.testing import check_plugin, checks_for

# Two views of each of two images: the rows 0 and 2 are of one image, and 1 and 3 of the other.
COSINES = torch.tensor([[32, 1, 3, 0], [1, 32, 2, 4], [3, 2, 32, 1], [0, 4, 1, 32]]) / 32
IMAGES = torch.tensor([0, 1, 0, 1])


def test_contrast_picks_out_the_other_view_of_each_image():
    rows = [(3, [1, 3, 0]), (4, [1, 2, 4]), (3, [3, 2, 1]), (4, [0, 4, 1])]
    losses = [math.log(sum(map(math.exp, others))) - positive for positive, others in rows]
    assert contrast(COSINES, IMAGES).item() == pytest.approx(sum(losses) / 4, rel=1e-5)


def test_closeness_is_the_mean_cosine_across_classes():
    assert closeness(COSINES, IMAGES).item() == pytest.approx((1 + 0 + 2 + 1) / 4 / 32)
    assert closeness(COSINES, torch.zeros(4)).item() == 0


@pytest.mark.slow
@pytest.mark.parametrize("check", checks_for("closer"))
def test_keeps_the_contract(check):
    check_plugin("closer", check)
