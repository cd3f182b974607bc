"""Label tables, as spreadsheets, scripts and people write them."""

import unicodedata

import pytest

from fscil_plugins import FscilError
from fscil_plugins._data.python_inputs import read_labelled
from helpers import THUMBNAIL

EXPECTED = {("007", "a.jpg"), ("NA", "é, b.jpg"), ("NA", "c.jpg")}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.jpg", unicodedata.normalize("NFD", "é, b.jpg"), "in/c.jpg"):
        THUMBNAIL.save(tmp_path / name)

    def pairs(text, encoding="utf-8", **arguments):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        data = read_labelled(tmp_path / "labels.csv", **arguments)
        return {(data.classes[item.label], unicodedata.normalize("NFC", item.image.name)) for item in data.items}

    return pairs


@pytest.mark.parametrize(
    "text",
    [
        'path,label\na.jpg,007\n"é, b.jpg",NA\nin/c.jpg,NA',
        "\ufeffFile name;Class\r\na.jpg;007\r\né, b.jpg;NA\r\nin\\c.jpg;NA\r\n;\r\n",
        "sep=\t\nkind\tphoto\n007\ta.jpg\n\nNA\té, b.jpg\nNA\t./in/c.jpg\n",
        'My photos,,\nDate:,today,\n,image,label\n0, a.jpg , 007\n1, "é, b.jpg",NA\xa0\n2,in/c.jpg,NA\n',
        'path,note,label\na.jpg,"two\nlines",007\npath,note,label\n"é, b.jpg",,NA\nin/c.jpg,,NA\nin/c.jpg,,NA\n',
    ],
)
def test_each_spelling_gives_the_same_items_and_labels_stay_text(read, text):
    assert read(text) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg,rose\nin/c.jpg,tulip", "needs a header"),
        ("path,label\na.jpg,rose\nin/c.jpg,", "no label: 3"),
        ("path,label\na.jpg,#N/A", "no label: 2"),
        ("path,label\na.jpg,rose\nlost.jpg,rose", "'lost.jpg' on line 3"),
        ("path,label\na.jpg,rose, red", "more cells than the header: 2"),
        ('path,label\na.jpg,"rose\nin/c.jpg,tulip\n', "Line 2 opens a quote"),
        ("path,colour,shape\na.jpg,red,round", "'colour', 'shape'"),
        ("left,right,label\na.jpg,in/c.jpg,rose", "'left', 'right'"),
        ("id,label\n17,rose", "no column of image files"),
        ("", "no column of image files"),
        ("path,label,split\na.jpg,rose,train\nin/c.jpg,rose,", "isn't train, validation or test: 3"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(read, text, message):
    with pytest.raises(FscilError, match=message):
        read(text)


def test_other_encodings_and_spreadsheets_get_the_remedy(read, tmp_path):
    with pytest.raises(FscilError, match="Save it as UTF-8"):
        read("path,label\na.jpg,é", "cp1252")
    (tmp_path / "labels.xlsx").touch()
    with pytest.raises(FscilError, match="Save it as CSV"):
        read_labelled(tmp_path / "labels.xlsx")


def test_a_column_of_parts_keeps_test_rows_out_of_training(read):
    text = "path,label,split\na.jpg,rose,Training\nin/c.jpg,rose,test"
    assert read(text) == {("rose", "a.jpg")}
    assert read(text, for_testing=True) == {("rose", "c.jpg")}
