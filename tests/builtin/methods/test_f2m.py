import statistics

import pytest
import torch
from torch import tensor

from builtin.colour_patches import BASE, FIRST_SESSION, SECOND_SESSION, accuracy_on_new_patches, fit_base
from builtin.references import assert_near, cross_entropy
from builtin.short_trainings import short_run
from fscil_builtin.methods._f2m_losses import distance_loss, draw_noise, flat_loss, prototype_shift
from internals import engine_of, first_classifier, logits


def test_noise_takes_five_values_within_half_the_bound(generator):
    noise = torch.cat([draw_noise(torch.zeros(100), 0.08, generator) for _ in range(20)])
    assert noise.unique().tolist() == pytest.approx([-0.04, -0.02, 0, 0.02, 0.04])


def test_the_flat_loss_adds_two_standard_deviations():
    assert_near(flat_loss(tensor(1.0), tensor(4.0)), 2.5 + 2 * statistics.stdev([1, 4]))


def test_the_shift_is_of_class_means_and_not_of_images():
    noisy = tensor([[1.0, 0], [-1, 0], [2, 4], [4, 4]])
    assert_near(prototype_shift(torch.zeros(4, 2), noisy, per_class=2), (0 + 25) / 2)


def test_later_sessions_score_by_squared_distance():
    found = distance_loss(tensor([[1.0, 1]]), tensor([1]), tensor([[1.0, 0], [3, 2]]))
    assert_near(found, cross_entropy([-1, -5], 1))


def grown(**options):
    model = fit_base("f2m", per_class=4, **options)
    model.add(FIRST_SESSION)
    model.add(SECOND_SESSION)
    return model


@pytest.mark.slow
def test_the_noise_reaches_the_loss():
    weights = [engine_of(fit_base("f2m", epochs=1, noise=noise)).networks[0].module for noise in (0.01, 0.1)]
    assert not torch.equal(*(next(network.parameters()) for network in weights))


@pytest.mark.slow
def test_later_sessions_learn_their_classes_and_store_their_shots():
    model = grown()
    for classes in (BASE, FIRST_SESSION, SECOND_SESSION):
        assert accuracy_on_new_patches(model, classes) >= 0.9
    assert first_classifier(model).stored_images == 9
    assert first_classifier(grown(session_steps=0)).stored_images == 0


@pytest.mark.slow
def test_tuning_stays_within_the_bound_of_the_base_weights_and_reaches_predictions():
    model = grown(session_lr=100, bound=0.02)
    base_weights = engine_of(model).networks[0].module.state_dict()
    tuned_weights = first_classifier(model).tuned_weights
    assert len(tuned_weights) == 4
    moved = max((weight - base_weights[name]).abs().max().item() for name, weight in tuned_weights.items())
    assert moved == pytest.approx(0.01, rel=1e-3)

    base_scores = [logits(one, BASE["red"])[:, :4] for one in (model, grown(session_steps=0))]
    assert not torch.allclose(*base_scores, atol=1e-3)


def test_the_noisy_layers_stay_in_fp32_under_bf16(cache):
    outputs = []

    def record(module, inputs, output):
        if isinstance(module, torch.nn.Conv2d) and output.requires_grad:
            outputs.append(output.dtype)

    options = {"f2m.epochs": 1, "f2m.per_class": 2, "f2m.noisy_layers": 5}
    with torch.nn.modules.module.register_module_forward_hook(record):
        short_run("f2m", options=options, base_shots=2, precision="bf16")
    clean_and_two_noisy_passes = ([torch.bfloat16] * 16 + [torch.float32] * 5) * 3
    assert outputs[: len(clean_and_two_noisy_passes)] == clean_and_two_noisy_passes
