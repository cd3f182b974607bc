import math

import pytest
import torch
from torch import tensor

from builtin.colour_patches import BASE, FIRST_SESSION, SECOND_SESSION, accuracy_on_new_patches, fit_base
from builtin.references import assert_near
from builtin.short_trainings import short_run
from fscil_builtin.methods._mixing import cutmix, mixup
from fscil_builtin.methods._nc_geometry import balancing_weights, regression_losses, simplex_targets
from fscil_builtin.methods.nc_fscil import session_rate_factor
from fscil_plugins import FscilError
from internals import engine_of


def test_the_targets_are_an_equiangular_frame(generator):
    targets = simplex_targets(5, 8, generator)
    assert_near(targets @ targets.T, 1.25 * torch.eye(5) - 0.25)


def test_the_loss_regresses_the_own_cosine_to_one():
    assert_near(regression_losses(tensor([[0.6, 0.9], [0.3, -1]]), tensor([0, 1])), [5 * 0.16, 5 * 4])


def test_balancing_is_the_authors_scaling_of_targets():
    # Two classes have three and one images, so the mean count is two, and the lengths are sqrt(2/3) and sqrt(2).
    labels = tensor([1, 1, 0, 1])
    lengths = [math.sqrt(2 / 3), math.sqrt(2 / 3), math.sqrt(2), math.sqrt(2 / 3)]
    expected = [5 * (0.5 * length - length) ** 2 for length in lengths]
    assert_near(balancing_weights(labels) * regression_losses(torch.full((4, 2), 0.5), labels), expected)


def test_a_later_session_warms_up_and_ends_at_a_hundredth():
    assert [session_rate_factor(step, 20) for step in (0, 10, 20)] == pytest.approx([0.1, 0.505, 0.01])


@pytest.mark.parametrize("mix", [mixup, cutmix])
def test_the_share_of_a_mixture_is_that_of_its_own_pixels(mix, generator):
    white_and_black = torch.stack([torch.ones(3, 16, 16), torch.zeros(3, 16, 16)])
    torch.manual_seed(0)
    mixtures, share = mix(white_and_black, tensor([1, 0]), 1.0, generator)
    assert 0 < share < 1
    assert_near(mixtures.mean((1, 2, 3)), [share, 1 - share])


@pytest.mark.slow
def test_later_sessions_learn_their_classes_and_keep_the_earlier_ones():
    options = {"warmup_steps": 0, "mix": False, "session_steps": [60], "session_lr": 0.02}
    model = fit_base("nc-fscil", **options)
    model.add(FIRST_SESSION)
    model.add(SECOND_SESSION)
    for classes in (BASE, FIRST_SESSION, SECOND_SESSION):
        assert accuracy_on_new_patches(model, classes) >= 0.9


def test_frozen_stages_keep_their_weights_and_statistics():
    network = engine_of(fit_base("nc-fscil", epochs=1, frozen_stages=2)).networks[0]
    before, after = network.build().state_dict(), network.module.state_dict()
    assert {name.partition(".")[0] for name in before if not torch.equal(before[name], after[name])} == {"layer3"}


def test_more_classes_than_dimensions_are_refused(folder):
    with pytest.raises(FscilError, match="Set width=6"):
        short_run("nc-fscil", dataset=folder, options={"nc-fscil.width": 5})
    with pytest.raises(FscilError, match="targets for 5 classes"):
        fit_base("nc-fscil", epochs=1, width=5).add(FIRST_SESSION)
