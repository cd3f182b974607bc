"""Label tables, as spreadsheets, scripts and people write them."""

import json
import unicodedata

import pytest

from fscil_plugins import FscilError
from fscil_plugins._data.python_inputs import read_labelled
from fscil_plugins._data.reading import Reading
from fscil_plugins._data.tables import sheet
from helpers import THUMBNAIL

EXPECTED = {("007", "a.jpg"), ("NA", "é, b.jpg"), ("NA", "c.jpg")}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.jpg", unicodedata.normalize("NFD", "é, b.jpg"), "in/c.jpg"):
        THUMBNAIL.save(tmp_path / name)

    def pairs(text, encoding="utf-8", name="labels.csv", for_testing=False, **reading):
        (tmp_path / name).write_bytes(text.encode(encoding))
        data = read_labelled(tmp_path / name, Reading(**reading), for_testing=for_testing)
        return {(data.classes[item.label], unicodedata.normalize("NFC", item.image.name)) for item in data.items}

    return pairs


@pytest.mark.parametrize(
    "text",
    [
        'path,label\na.jpg,007\n"é, b.jpg",NA\nin/c.jpg,NA',
        "\ufeffFile name;Class\r\na.jpg;007\r\né, b.jpg;NA\r\nin\\c.jpg;NA\r\n;\r\n",
        pytest.param(f"path;label{';' * 5000}\na.jpg;007\né, b.jpg;NA\nin/c.jpg;NA" + "\n;" * 300_000, id="padded"),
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
        ("a,rose\nc,tulip", "needs a header"),
        ("a.jpg\nin/c.jpg", "no column of labels"),
        ("a.jpg rose train\nin/c.jpg sea lion", "'2' .rose, sea., '3' .train, lion"),
        ("a.jpg rose\nin/c.jpg sea lion", "more cells than the first: 2"),
        ("path,label\na.jpg,rose\n./a.jpg,tulip", "two labels on line 2 and line 3"),
        ("path,label\na.jpg,rose\nin/c.jpg,\"['rose', 'tulip']\"", "several labels: 3"),
        ("path,label\na.jpg,rose\nin/c.jpg,tulip\nb.jpg,rose|tulip", "several labels: 4"),
        ("path,label\na.jpg,rose\nin/c.jpg,", "no label: 3"),
        ("path,label\na.jpg,#N/A", "no label: 2"),
        ("path,label\na.jpg,rose\nlost.jpg,rose", "'lost.jpg' on line 3"),
        ("path,label\na.jpg,rose, red", "more cells than the header: 2"),
        ('path,label\na.jpg,"rose\nin/c.jpg,tulip\n', "Line 2 opens a quote"),
        ("path,colour,shape\na.jpg,red,round", "'colour' .red., 'shape' .round.. Name it with --label-column"),
        ("left,right,label\na.jpg,in/c.jpg,rose", "'left', 'right'"),
        ("id,label\n17,rose", "no column of image files"),
        ("", "no column of image files"),
        ("path,label", "has no rows"),
        ("Bild,Art\na,rose\nin/c.jpg,rose", "needs a header"),
        ('id,label,note\na,rose,"big\nc,tulip,x', "Line 2 opens a quote"),
        ("path,label\na.jpg,['rose']\nin/c.jpg,[]", "no label: 3"),
        ("path,label\na.jpg,x\na.jpg,y\na.jpg,x y\na.jpg,y x", "several labels: 4, 5"),
        ("path,label\nin/a.jpg,rose", "1 of its 1 files aren't under"),
        ("path,label,split\nx/a.jpg,rose,train\ny/a.jpg,rose,test", "would both be"),
        ("path,label,split\na.jpg,rose,train\nin/c.jpg,rose,", "isn't train, validation or test: 3"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(read, text, message):
    with pytest.raises(FscilError, match=message):
        read(text)


ROWS = [("a.jpg", "007"), ("é, b.jpg", "NA"), ("in/c.jpg", "NA")]


def task(path, *labels, **annotation):
    result = [{"from_name": "kind", "type": "choices", "value": {"choices": list(labels)}}]
    return {
        "data": {"image": path, "label": "old"},
        "annotations": [{"result": result, **annotation}] if labels else [],
    }


FILES = {
    "list.txt": "a.jpg 007\né, b.jpg  NA\nin/c.jpg NA\n",
    "label first.txt": 'label file\n007 a.jpg\nNA "é, b.jpg"\nNA in/c.jpg',
    "no header.tsv": "a.jpg\t007\né, b.jpg\tNA\nin/c.jpg\tNA",
    "stems.csv": "My photos;;\n;id;kind\n0;a;007\n1;é, b;NA\n2;c;NA",
    "ticks.csv": 'image,007,NA,unused\na,1.0,0.0,0.0\n"é, b",0.0,1.0,0.0\nc,0.0,1.0,0.0',
    "addresses.csv": "url;label\ns3://b/a.jpg;007\nhttps://h.test/%C3%A9,%20b.jpg?v=2;NA\nD:\\x\\IN\\C.JPG;NA",
    "lines.jsonl": "\r\n".join(json.dumps({"file_name": path, "label": [label]}) for path, label in ROWS),
    "records.json": json.dumps([{"id": n, "image": path, "kind": label} for n, (path, label) in enumerate(ROWS)]),
    "from r.txt": '"path" "label"\n"1" "a.jpg" "007"\n"2" "é, b.jpg" "NA"\n"3" "in/c.jpg" "NA"',
    "nested.json": json.dumps({path: {"label": label} for path, label in ROWS}),
    "mapping.json": json.dumps(dict(ROWS)),
    "studio.csv": (
        "annotation_id,annotator,created_at,id,image,kind,lead_time\n1,1,x,1,/data/upload/2/0a1b2c3d-a.jpg,007,1.5\n"
        "2,1,y,2,/data/upload/2/1a1b2c3d-é_b.jpg,NA,2.5\n3,2,z,3,/data/local-files/?d=all%2Fin%2Fc.jpg,NA,3.5"
    ),
    "studio.json": json.dumps(
        [*(task(*row) for row in ROWS), task("a.jpg", "wrong", was_cancelled=True), task("later.jpg")]
    ),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_items(read, name, encoding):
    assert read(FILES[name], encoding, name) == EXPECTED


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.jsonl", '{"path": "a.jpg", "label": "x"}\n\n{"path": ', "Line 3 can't be read as JSON"),
        ("t.jsonl", '{"path": "a.jpg", "label": "x"}\n{"path": "in/c.jpg", "label": NaN}', "lines have no label: 2"),
        ("t.json", FILES["lines.jsonl"], "needs the ending .jsonl"),
        ("t.json", '{"images": [], "annotations": []}', "no list of records"),
        ("t.json", '{"a.jpg": "x", "a.jpg": "y"}', "a.jpg twice"),
        ("t.json", "[" * 100_000, "nested too deeply"),
        ("t.json", json.dumps([task("a.jpg", "x"), task("in/c.jpg", "x", "y")]), "records have several labels: 2"),
        ("t.json", json.dumps([task("a.jpg", "x"), task("a.jpg", "y")]), "two labels on record 1 and record 2"),
    ],
    ids=range(8),
)
def test_faulty_json_is_refused_with_the_cause(read, name, text, message):
    with pytest.raises(FscilError, match=message):
        read(text, name=name)


@pytest.mark.parametrize(
    "text", ["path,label\n" + "a.jpg,x\n" * 300_000, "path" + ",x" * 9000 + "\na.jpg,x" * 9000], ids=["long", "wide"]
)
def test_a_table_past_the_limits_is_refused_before_it_is_parsed(read, text, monkeypatch):
    monkeypatch.delattr(sheet.Sheet, "of")
    with pytest.raises(FscilError, match="past the limit of 250,000 rows"):
        read(text)


def test_a_photo_is_found_by_its_name_only_where_that_is_certain(read, tmp_path):
    (tmp_path / "copies").mkdir()
    THUMBNAIL.save(tmp_path / "copies/c.jpg")
    for cell in ("c.jpg", "c"):
        with pytest.raises(FscilError, match=r"on line 2 may be .*copies/c.jpg, .*in/c.jpg. Name .* --photos"):
            read(f"path,label\n{cell},rose")
        assert read(f"path,label\n{cell},rose", photos=tmp_path / "in") == {("rose", "c.jpg")}
    (tmp_path / "copies/c.jpg").unlink()
    for cell in ("copies/c.jpg", "c.png"):
        with pytest.raises(FscilError, match="1 of its 1 files aren't under"):
            read(f"path,label\n{cell},rose")


def test_a_thumbnail_does_not_stand_in_for_its_photo(read, tmp_path):
    THUMBNAIL.save(tmp_path / "in/a.jpg")
    (tmp_path / "t.csv").write_text("image,thumbnail,label\na.jpg,in/a.jpg,rose")
    assert read_labelled(tmp_path / "t.csv").items[0].image == tmp_path / "a.jpg"
    with pytest.raises(FscilError, match="Name one of them path"):
        read("big,small,label\na.jpg,in/a.jpg,rose")


def test_a_photo_of_one_part_does_not_stand_in_for_one_of_another(read, tmp_path):
    (tmp_path / "in").rename(tmp_path / "train")
    assert read("path,label\nD:/train/c.jpg,rose", photos=tmp_path / "train") == {("rose", "c.jpg")}
    with pytest.raises(FscilError, match="aren't under"):
        read("path,label\ntest/c.jpg,rose", photos=tmp_path / "train")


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
