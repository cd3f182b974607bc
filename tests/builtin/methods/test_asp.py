import pytest
import torch
import torch.nn.functional as F
from torch import nn, tensor
from torch.distributions import Normal, kl_divergence

from builtin.references import assert_near
from builtin.short_trainings import digits
from fscil_builtin.methods._asp_prompts import PromptedBlocks, divergence
from fscil_builtin.methods._asp_training import anchor_loss, anchor_rows
from fscil_builtin.methods.asp import Asp
from fscil_plugins import FscilError, fit
from internals import engine_of, first_classifier, logits


def test_the_divergence_is_summed_within_a_block_and_averaged_over_the_rest(generator):
    mean, deviation = torch.rand(2, 3, 2, 4, 5, generator=generator) + 0.1
    assert_near(divergence(mean, deviation), kl_divergence(Normal(mean, deviation), Normal(0, 1)).sum() / 6)


def test_images_are_drawn_to_anchors_and_not_the_reverse():
    features = tensor([[1.0, 0], [3, 4]], requires_grad=True)
    anchors = tensor([[2.0, 0], [1, 0]], requires_grad=True)
    loss = anchor_loss(features, anchors)
    loss.backward()
    assert_near(loss, (0 + 0.4) / 2)
    assert anchors.grad is None


def test_an_anchor_is_the_most_central_image_of_its_own_class():
    features = tensor([[1.0, 0], [1, 0.9], [0, 1], [1, 1], [-1, 0]])
    assert anchor_rows(features, tensor([0, 0, 0, 1, 2]), 3).tolist() == [1, 3, 4]


class AddsTheSum(nn.Module):
    def forward(self, tokens):
        return tokens + tokens.sum(1, keepdim=True)


@pytest.fixture
def blocks():
    blocks = PromptedBlocks(nn.Sequential(AddsTheSum(), AddsTheSum()), nn.Identity(), 1, prompts=1, average_share=0.8)
    blocks.free.data = tensor([[[1.0]], [[2]]])
    blocks.average = tensor([[[10.0]], [[20]]])
    nn.init.zeros_(blocks.encoder.mean[1].weight)
    nn.init.constant_(blocks.encoder.mean[1].bias, 5)
    return blocks.eval()


def test_each_block_gets_its_own_prompts_and_drops_them(blocks):
    after_first = 3 + (3 + 1 + 0.8 * 10 + 0.2 * 5)
    after_second = after_first + (after_first + 2 + 0.8 * 20 + 0.2 * 5)
    assert_near(blocks(tensor([[[3.0]]])), [[[after_second]]])


def test_prompts_can_be_switched_off_for_a_while(blocks):
    tokens = tensor([[[3.0]]])
    with_prompts = blocks(tokens).detach()
    with blocks.switched_off():
        assert_near(blocks(tokens), [[[12.0]]])
    assert_near(blocks(tokens), with_prompts)


def test_a_network_without_tokens_is_refused():
    with pytest.raises(FscilError, match="plain vision transformer"):
        fit(digits(range(2), 0, 2), "resnet20,asp")


@pytest.mark.network
@pytest.mark.slow
def test_only_the_prompts_train_and_a_session_moves_their_average():
    def grown(momentum):
        options = {"dino.size": 28, "asp.epochs": 1, "asp.session_momentum": momentum}
        model = fit(digits(range(3), 0, 6), "dino,asp", options=options)
        model.add(digits([3], 0, 3))
        return model

    moved, replaced, kept = grown(0.75), grown(0), grown(1)
    state = engine_of(kept).networks[0].trained_state
    assert {name.split(".")[2] for name in state} == {"free", "encoder", "average"}
    expected = 0.75 * state["network.blocks.average"] + 0.25 * first_classifier(replaced).average
    torch.testing.assert_close(first_classifier(moved).average, expected)

    queries = digits([0], 10, 12)["0"]
    assert not torch.allclose(logits(moved, queries)[:, :3], logits(kept, queries)[:, :3], atol=1e-4)


@pytest.mark.network
@pytest.mark.slow
def test_the_head_can_start_from_the_prototypes_of_the_network_without_prompts(cache, monkeypatch):
    first_head = []
    monkeypatch.setattr(Asp, "fit", lambda self, training, head, loss, before_epoch: first_head.extend(head))
    images = digits(range(3), 0, 3)
    options = {"dino.size": 28, "asp.head_start": "prototypes", "asp.scale": 16}
    fit(images, "dino,asp", options=options, precision="fp32")
    frozen = fit(images, "dino,proto", options={"dino.size": 28}, precision="fp32")

    weights, scale = first_head
    torch.testing.assert_close(weights, F.normalize(first_classifier(frozen).means), atol=1e-4, rtol=0)
    assert scale == 16
