import copy
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn, tensor

from builtin.colour_patches import BASE, FIRST_SESSION, SECOND_SESSION, accuracy_on_new_patches, fit_base
from fscil_builtin.backbones.resnet20 import ResNet20
from fscil_builtin.methods._adaptation import Adaptation, Adapted
from fscil_builtin.methods._meta_sequences import Episodes, Sequences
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


def first_pseudo_session(generator, rotate):
    """Return a small network, its head, its sequences, and the first batch: a shot, and a query of four classes."""
    torch.manual_seed(0)
    network, head = nn.Sequential(nn.Flatten(), nn.Linear(12, 6)), nn.Parameter(torch.randn(5, 6))
    images, labels = torch.randn(10, 3, 2, 2), torch.arange(5).repeat(2)
    training = SimpleNamespace(network=network, labels=labels, classes=5, generator=generator)
    adaptation = Adaptation(scale=tensor(4.0), warm_steps=0, warm_lr=0.1, steps=1, lr=0.5)
    episodes = Episodes(ways=1, shots=1, queries=1, rotate=rotate, novel_weight=0.5)
    sequences = Sequences(training, head, adaptation, episodes)
    rows, next_rows = sequences.begin()
    assert (len(rows), len(next_rows), labels[rows[0]], len(set(rows.tolist()))) == (5, 6, labels[rows[4]], 5)
    batch = SimpleNamespace(view=lambda: images[rows], labels=labels[rows], record_accuracy=lambda *_: None)
    return network, head, sequences, batch


def test_the_meta_gradient_is_that_of_the_queries_at_the_adapted_parameters(generator):
    network, head, sequences, batch = first_pseudo_session(generator, rotate=False)
    adapted, shot, queries = copy.deepcopy(network), batch.view()[:1], batch.view()[1:]
    weights = F.normalize(torch.cat([head[batch.labels[1:4]], adapted(shot)])).detach().requires_grad_()

    def losses(images, targets):
        return F.cross_entropy(4 * F.normalize(adapted(images)) @ F.normalize(weights).T, targets, reduction="none")

    parameters = [weights, *adapted.parameters()]
    for one, gradient in zip(parameters, torch.autograd.grad(losses(shot, tensor([3])), parameters), strict=True):
        one.data -= 0.5 * gradient
    (losses(queries, torch.arange(4)) @ tensor([1, 1, 1, 0.5]) / 3.5).backward()

    sequences.loss(batch).backward()
    assert torch.allclose(network[1].weight.grad, adapted[1].weight.grad, atol=1e-5)
    assert sorted(head.grad.any(1).nonzero()[:, 0].tolist()) == sorted(batch.labels[1:4].tolist())


def test_a_new_class_is_rotated_alike_in_its_shots_and_its_queries_and_no_base_class_is(generator):
    network, _, sequences, batch = first_pseudo_session(generator, rotate=True)
    inputs = []
    network.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    sequences.loss(batch)
    seen = torch.cat([inputs[0], inputs[-1]])
    turns = [
        [turn for turn in range(4) if one.rot90(turn, (1, 2)).equal(other)]
        for one, other in zip(batch.view(), seen, strict=True)
    ]
    assert turns[1:4] == [[0]] * 3 and turns[0] == turns[4] and turns[0] in ([1], [2], [3])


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
