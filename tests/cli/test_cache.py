import pytest


@pytest.mark.parametrize(("parts", "left"), [([], True), (["trained"], False)])
def test_clearing_spares_trained_backbones_unless_they_are_named(fscil, cache, parts, left):
    (cache / "trained").mkdir(parents=True)
    (cache / "trained/network").write_bytes(b"12345")
    assert fscil("cache", "--json").json["bytes"]["trained"] == 5
    assert fscil("cache", "clear", *parts).code == 0
    assert (cache / "trained/network").exists() == left
    assert fscil("cache", "clear", "..").refused("no part")
