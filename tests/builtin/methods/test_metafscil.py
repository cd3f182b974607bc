import pytest
import torch
import torch.nn.functional as F
from torch import nn, tensor

from builtin.colour_patches import BASE, FIRST_SESSION, SECOND_SESSION, accuracy_on_new_patches, fit_base
from builtin.short_trainings import short_run
from fscil_builtin.backbones.resnet20 import ResNet20
from fscil_builtin.methods._adaptation import Adaptation, Adapted
from fscil_builtin.methods._modulation import add_modulation, divide_parameters
from internals import engine_of


@pytest.fixture
def resnet():
    torch.manual_seed(0)
    return ResNet20().build(None, 8).eval()


def test_the_second_network_changes_nothing_until_it_is_trained_and_then_follows_the_first_ones_weights(resnet):
    images = torch.randn(2, 3, 8, 8)
    before = resnet(images)
    add_modulation(resnet)
    assert torch.equal(resnet(images), before)

    modulation = resnet.layer3.modulation
    nn.init.normal_(modulation.gate.weight)
    stream, guide = torch.randn(2, 32, 2, 2), torch.randn(64, 64, 3, 3)
    assert not torch.allclose(resnet(images), before)
    assert not torch.allclose(modulation(stream, guide)[0], modulation(stream, -guide)[0])


def test_adapting_takes_the_steps_of_plain_sgd_and_leaves_the_network_as_it_is():
    torch.manual_seed(0)
    adaptation = Adaptation(scale=tensor(4.0), warm_steps=2, warm_lr=0.1, steps=3, lr=0.05)
    network, old, inputs, labels = nn.Linear(3, 4), torch.randn(2, 4), torch.randn(4, 3), tensor([2, 2, 3, 3])
    features = network(inputs).detach()
    start = Adapted(dict(network.named_parameters()), old)
    adapted = adaptation.adapt(network, start, features, labels, 4, lambda: (inputs, labels))
    assert torch.equal(network(inputs), features)

    new = F.normalize(F.normalize(features).view(2, 2, 4).sum(1)).requires_grad_()
    old = old.clone().requires_grad_()
    for parameters, rate, steps in (([new], 0.1, 2), ([new, old, *network.parameters()], 0.05, 3)):
        for _ in range(steps):
            logits = 4 * F.normalize(network(inputs)) @ F.normalize(torch.cat([old, new])).T
            for one, step in zip(
                parameters, torch.autograd.grad(F.cross_entropy(logits, labels), parameters), strict=True
            ):
                one.data -= rate * step
    assert torch.allclose(adapted.weights, torch.cat([old, new]), atol=1e-6)
    assert torch.allclose(adapted.parameters["weight"], network.weight, atol=1e-6)


@pytest.mark.slow
def test_meta_training_lowers_the_loss_after_adapting(cache):
    options = {"metafscil.sequences": 16, "metafscil.shots": 2, "metafscil.queries": 8, "metafscil.ways": 1}
    curve = short_run("metafscil", options=options)["runs"][0]["training"]["metafscil"]
    losses = [row["loss"] for row in curve if row["stage"] == "meta"]
    assert len(losses) == 16 and sum(losses[-4:]) < 0.7 * sum(losses[:4])


@pytest.mark.slow
def test_a_session_adapts_the_first_network_alone_and_learns_its_classes():
    model = fit_base("metafscil", sequences=4)
    first, second = divide_parameters(engine_of(model).networks[0].module)
    assert all(one.any() for one in second if one.shape[2:] == (1, 1))  # Meta-training has moved the gates from zero.
    model.add(FIRST_SESSION)
    model.add(SECOND_SESSION)
    later_first, later_second = divide_parameters(engine_of(model).networks[0].module)
    assert not any(torch.equal(first[name], later_first[name]) for name in first)
    assert all(map(torch.equal, second, later_second))
    for classes in (BASE, FIRST_SESSION, SECOND_SESSION):
        assert accuracy_on_new_patches(model, classes) >= 0.9
