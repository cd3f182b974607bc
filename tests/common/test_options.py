"""How typed values become options, and back."""

import enum
import json
import math
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fscil_plugins import FscilError, learned, option, run
from fscil_plugins._common.conversion import as_json, as_typed
from fscil_plugins._common.options import Option
from helpers import Nearest

KINDS = [int, float, bool, str, Literal["a", "b"], tuple[float, ...], int | None]


@given(st.one_of(st.integers(0, 2**63), st.booleans(), st.floats(allow_nan=False, allow_infinity=False)))
def test_a_typed_value_reads_back(value):
    assert Option("x", type(value), None).parse(f" {value} ") == value
    assert Option("x", tuple[type(value), ...], None).parse(f"{value}, {value}") == (value, value)


@given(st.sampled_from(KINDS), st.one_of(st.text(), st.floats(), st.booleans(), st.lists(st.text(), max_size=2)))
def test_any_value_parses_to_a_fixed_point_or_is_refused(kind, value):
    declared = Option("x", kind, None)
    try:
        parsed = declared.parse(value)
    except FscilError as error:
        parsed = error
    assert str(parsed).startswith("x must be") if isinstance(parsed, FscilError) else declared.parse(parsed) == parsed


def test_defaults_are_shown_as_they_are_typed():
    assert [as_typed(value) for value in (True, None, [0.6, 0.8], 5e-4)] == ["true", "none", "0.6,0.8", "0.0005"]


class Pooling(enum.Enum):
    MEAN = "avg"
    MAX = "max"


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        (None | int, "7", 7),
        (int | float, "0.5", 0.5),
        (int | str, "seven", "seven"),
        (Literal["auto"] | int, "Auto", "auto"),
        (list[int], "1,2", [1, 2]),
        (Sequence[float] | None, "[1, 2]", (1.0, 2.0)),
        (set[int], "2,1", {1, 2}),
        (tuple[int, str], "1,a", (1, "a")),
        (Literal[2, 12], " 12", 12),
        (Pooling, "avg", Pooling.MEAN),
        (dict[int, float], '{"1": 2}', {1: 2.0}),
    ],
)
def test_each_type_is_read_from_text_and_from_what_a_model_file_stores(annotation, text, expected):
    declared = Option("x", annotation, None)
    stored = json.loads(json.dumps(as_json(expected)))
    assert repr(declared.parse(text)) == repr(expected)
    assert as_json(declared.parse(stored)) == stored


@pytest.mark.parametrize(
    ("annotation", "text", "message"),
    [
        (Literal[2, 12], "3", "one of 2, 12"),
        (tuple[int, int], "1,2,3", "a whole number, then a whole number"),
        (list[int], "1,x", "each a whole number"),
        (dict[str, int], "[1]", "a JSON object"),
        (Callable, "relu", r"a Python object \(Callable\)"),
    ],
)
def test_text_that_does_not_fit_the_type_is_refused(annotation, text, message):
    with pytest.raises(FscilError, match=message):
        Option("x", annotation, None).parse(text)


def test_a_default_can_be_changed_without_an_annotation():
    class Cold:
        temperature = 0.2

    class Plain(Nearest):
        temperature = 0.05

    class Constant(Nearest):
        temperature: ClassVar[float] = 0.1

    class Mixed(Cold, Nearest):
        pass

    class Warmer(Mixed):
        temperature: float = 0.3

    class Heir(Warmer):
        pass

    assert [cls().temperature for cls in (Plain, Constant, Mixed, Heir)] == [0.05, 0.1, 0.2, 0.3]
    with pytest.raises(FscilError, match="must be above 0"):
        Plain(temperature="0")


def test_a_new_option_without_an_annotation_is_refused_when_its_class_is_defined():
    with pytest.raises(FscilError, match="These fields of Mine lack an annotation: steps"):

        class Mine(Nearest):
            steps = option(5, "The number of steps.")


def test_fields_that_are_no_options_may_have_any_name_and_annotation(features):
    class Mine(Nearest):
        extra: "OnlyForTypeCheckers" = learned()  # noqa: F821
        _calls: int = 0

    assert run([Mine], dataset=features, base=6, ways=2)["config"]["members"][0]["options"].keys() == {
        "temperature",
        "fail",
    }


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (str, "", ""),
        (str, "a photo of a ", "a photo of a "),
        (float, math.inf, math.inf),
        (float, "inf", math.inf),
        (tuple[str, ...], "[CLS] photo,crane (bird)", ("[CLS] photo", "crane (bird)")),
        (tuple[str, ...], "(a),(b)", ("(a)", "(b)")),
        (tuple[str, ...], "[a (b), c]", ("a (b)", "c")),
        (tuple[str, ...], (" a", ""), (" a", "")),
    ],
)
def test_an_ordinary_value_is_taken_as_it_is_and_survives_json(annotation, value, expected):
    declared = Option("x", annotation, None)
    assert declared.parse(value) == expected
    assert declared.parse(json.loads(json.dumps(as_json(expected), allow_nan=False))) == expected
