"""The engine's rules, seen from plugins."""

import pytest
import torch
from PIL import Image

from fscil_plugins import Aggregator, FscilError, Trainer, fit, learned, run
from fscil_plugins._engine.engine import Engine
from helpers import Nearest, Pixels, digit_features, digit_images, write_features
from internals import engine_of

SIZES = {"base": 6, "ways": 2}


def test_each_session_gets_exactly_its_own_images(features):
    seen = []

    class Spy(Nearest):
        def after_base(self, session):
            seen.append(session)
            super().after_base(session)

        def on_session(self, session):
            seen.append(session)
            super().on_session(session)

    run([Spy], dataset=features, **SIZES)
    expected = [digit_features(range(6)), digit_features([6, 7], stop=5), digit_features([8, 9], stop=5)]
    for session, by_class in zip(seen, expected, strict=True):
        assert torch.equal(session.features, torch.cat(list(by_class.values())))
        assert session.labels.unique().tolist() == list(map(int, by_class))
        assert session.features.untyped_storage().nbytes() == 4 * session.features.numel()
        assert session.images is None


def test_learned_state_does_not_depend_on_test_data(features, tmp_path, monkeypatch):
    engines = []
    monkeypatch.setattr(Engine, "train", lambda engine, *_: engines.append(engine))
    other = write_features(
        tmp_path / "other.safetensors", test_labels=lambda y: y.flip(0), test_features=torch.rand_like
    )
    options = {"ln.steps": 20, "ln.session_steps": 5, "gat.episodes": 5, "sgd.base_steps": 20, "ranpac.width": 64}
    for dataset in (features, other):
        run("ln,gat,sgd,whitened,ranpac,fecam,teen,ncm", dataset=dataset, options=options, **SIZES)
    torch.testing.assert_close(engines[0].save_state(), engines[1].save_state(), rtol=0, atol=0)


def test_randomness_comes_from_the_seed_and_the_plugin_alone(features):
    def diagnostics(plugins, seed, alias="ln"):
        options = {f"{alias}.steps": 20, f"{alias}.session_steps": 5}
        return run(plugins, dataset=features, seeds=seed, options=options, **SIZES)["runs"][0]["diagnostics"][alias]

    before = torch.get_rng_state()
    assert diagnostics("ln", 0) == diagnostics("sgd,ln", 0)
    assert diagnostics("ln", 0) != diagnostics("ln", 1)
    assert diagnostics("ln", 0) == diagnostics("other=ln", 0, "other")
    twins = run("a=sgd,b=sgd", dataset=features, **SIZES)["runs"][0]["diagnostics"]
    assert twins["a"] != twins["b"]
    assert torch.equal(before, torch.get_rng_state())


def test_a_plugin_that_changes_its_input_harms_no_other(features):
    class Vandal(Nearest):
        def predict(self, queries):
            queries.features.zero_()
            return super().predict(queries)

    alone, beside = (run(plugins, dataset=features, **SIZES)["runs"][0] for plugins in (["np"], [Vandal, "np"]))
    assert alone["diagnostics"]["np"] == beside["diagnostics"]["np"]


@pytest.mark.network
def test_several_backbones_are_normalised_weighted_and_joined(folder):
    seen = []

    class Spy(Nearest):
        def after_base(self, session):
            seen.append(session)
            super().after_base(session)

    run([Pixels, "resnet18", Spy], dataset=folder, base=4, ways=2, options={"resnet18.size": 32, "resnet18.weight": 2})
    first, second = seen[0].features.split(seen[0].parts, 1)
    assert seen[0].parts == (192, 512)
    torch.testing.assert_close(first.norm(dim=1), torch.ones(48))
    torch.testing.assert_close(second.norm(dim=1), torch.full((48,), 2.0))


@pytest.mark.network
def test_a_head_past_the_memory_limit_is_refused_before_any_encoding(folder, cache, monkeypatch):
    monkeypatch.setenv("FSCIL_MEMORY_GB", "0.01")
    with pytest.raises(FscilError, match=r"'fecam' would need .* 6 classes of 512 dimensions"):
        run("resnet18,fecam", dataset=folder, base=4, ways=2)
    assert not cache.exists()


def test_each_session_has_randomness_of_its_own(features):
    draws = []

    class Spy(Nearest):
        def on_session(self, session):
            draws.append(torch.rand(1, generator=session.generator).item())
            super().on_session(session)

    run([Spy], dataset=features, **SIZES)
    assert draws[0] != draws[1]


def test_the_aggregator_gets_logits_that_are_divided_by_their_temperatures(features):
    seen = []

    class Spy(Aggregator):
        def aggregate(self, logits):
            seen.append(logits)
            return logits["cold"]

    run(["cold=np,warm=np", Spy], dataset=features, options={"cold.temperature": 0.5, "warm.temperature": 2}, **SIZES)
    torch.testing.assert_close(seen[0]["cold"], 4 * seen[0]["warm"])


class Remembers(Trainer):
    """Trains nothing, and exports the labels that it was given."""

    exports = ("labels",)

    labels: torch.Tensor = learned()

    def train_base(self, training):
        self.labels = training.labels


def test_a_training_is_repeated_for_another_seed_or_other_labels_and_its_state_is_exported(cache):
    exported = []

    class Spy(Nearest):
        def after_base(self, session):
            exported.append(session.exports["labels"].tolist())
            super().after_base(session)

    def trainings(first_of_second_class, seed):
        images = digit_images(0, 0, 6)
        classes = {"a": images[:first_of_second_class], "b": images[first_of_second_class:]}
        model = fit(classes, [Pixels, Remembers, Spy], seed=seed)
        return engine_of(model).networks[0].trainings_run == 1

    assert [trainings(3, seed=0), trainings(3, seed=0), trainings(3, seed=1)] == [True, False, True]
    assert trainings(2, seed=0)
    assert exported[-2:] == [[0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 1, 1]]


def test_a_smaller_crop_keeps_its_share_of_the_image(folder):
    options = {"Pixels.size": 28}
    result = run([Pixels, "np"], dataset=folder, protocol="cub200", base=4, ways=2, options=options)
    preprocessing = result["config"]["backbones"]["Pixels"]["preprocessing"]
    assert (preprocessing["size"], preprocessing["resize"]) == (28, 32)  # The protocol has 224 of 256.


def test_neither_queries_nor_images_to_encode_come_sorted_by_class(cache):
    encoded, queried = [], []

    class Watches(Pixels):
        def encode(self, network, images):
            encoded.append(network(images))
            return encoded[-1]

    class Spy(Nearest):
        def predict(self, queries):
            queried.append(queries.features)
            return super().predict(queries)

    def share_of_neighbours_in_one_class(features):
        is_light = features.mean(1) > 0
        return (is_light[1:] == is_light[:-1]).float().mean()

    shades = {"dark": range(50), "light": range(200, 250)}
    images = {name: [Image.new("L", (8, 8), shade) for shade in shades[name]] for name in shades}
    taller = {name: [image.resize((8, 9)) for image in images[name]] for name in images}
    run([Watches, Spy], dataset=(images, taller), base=1, ways=1)
    assert share_of_neighbours_in_one_class(encoded[1]) < 0.7  # The probe image comes first.
    assert share_of_neighbours_in_one_class(queried[-1]) < 0.7
