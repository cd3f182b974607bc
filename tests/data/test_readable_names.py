import pytest

from fscil_plugins import readable_names


@pytest.mark.parametrize(
    ("ids", "names"),
    [
        (["n01532829", "n09999999"], ["house finch", "n09999999"]),
        (
            ["001.Black_footed_Albatross", "maple_tree", "Tomato___Late_blight"],
            ["Black footed Albatross", "maple tree", "Tomato Late blight"],
        ),
        (["1.5", "737-800", "7", "_", "St. Bernard"], ["1.5", "737-800", "7", "_", "St. Bernard"]),
        (["n02012849", "n03126707", "n01532829"], ["n02012849", "n03126707", "house finch"]),  # Both are "crane".
    ],
)
def test_ids_become_words_unless_that_loses_something(ids, names):
    assert readable_names(ids) == names
