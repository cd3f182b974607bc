"""The engine's rules, seen from plugins."""

import pytest
import torch

from fscil_plugins import FscilError, run
from fscil_plugins._engine.engine import Engine
from helpers import Nearest, Pixels, digit_features, write_features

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


def test_randomness_comes_from_the_seed_and_the_alias_alone(features):
    def diagnostics(plugins, seed, alias="ln"):
        options = {f"{alias}.steps": 20, f"{alias}.session_steps": 5}
        return run(plugins, dataset=features, seeds=seed, options=options, **SIZES)["runs"][0]["diagnostics"][alias]

    before = torch.get_rng_state()
    assert diagnostics("ln", 0) == diagnostics("sgd,ln", 0)
    assert diagnostics("ln", 0) != diagnostics("ln", 1)
    assert diagnostics("ln", 0) != diagnostics("other=ln", 0, "other")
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
