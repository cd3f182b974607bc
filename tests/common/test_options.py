"""How typed values become options, and back."""

from typing import Literal

from hypothesis import given
from hypothesis import strategies as st

from fscil_plugins import FscilError
from fscil_plugins._common.conversion import as_typed
from fscil_plugins._common.options import Option

KINDS = [int, float, bool, str, Literal["a", "b"], tuple[float, ...], int | None]


@given(st.one_of(st.integers(0, 2**63), st.booleans(), st.floats(allow_nan=False, allow_infinity=False)))
def test_a_typed_value_reads_back(value):
    assert Option("x", type(value), None).parse(f" {value} ") == value
    assert Option("x", tuple[type(value), ...], None).parse(f"{value}, {value}") == (value, value)


@given(st.sampled_from(KINDS), st.one_of(st.text(), st.floats(), st.booleans(), st.lists(st.text(), max_size=2)))
def test_any_value_parses_to_a_fixed_point_or_is_refused(kind, value):
    option = Option("x", kind, None)
    try:
        parsed = option.parse(value)
    except FscilError as error:
        parsed = error
    assert str(parsed).startswith("x must be") if isinstance(parsed, FscilError) else option.parse(parsed) == parsed


def test_defaults_are_shown_as_they_are_typed():
    assert [as_typed(value) for value in (True, None, [0.6, 0.8], 5e-4)] == ["true", "none", "0.6,0.8", "0.0005"]
