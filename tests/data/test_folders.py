import pillow_heif
import pytest

from fscil_plugins import FscilError, fit, run
from fscil_plugins._data.python_inputs import read_labelled
from helpers import PHOTO, THUMBNAIL, Pixels, copy_of, write_digits


def test_every_common_format_is_a_shot_and_litter_is_none(tmp_path, log):
    pillow_heif.register_heif_opener()
    write_digits(tmp_path, {"digit": 0}, 0, 2)
    for angle, name in enumerate(
        ["photo/a.JPG", "photo/b.jpeg", "photo/c.webp", "photo/d.avif", "photo/deeper/e.HEIC"]
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        THUMBNAIL.rotate(angle).save(tmp_path / name)
    litter = (".DS_Store", "photo/._a.JPG", "__MACOSX/a.jpg", "photo/.ipynb_checkpoints/a.png", "photo/Thumbs.db")
    for name in (*litter, "photo/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"litter")
    assert fit(tmp_path, [Pixels, "np"]).counts == {"digit": 2, "photo": 5}
    assert [line.split(": ")[-1].strip() for line in log if "left out" in line] == ["notes.txt"]


def test_an_empty_class_folder_is_named(tmp_path):
    (write_digits(tmp_path, {"full": 0}, 0, 1) / "hollow").mkdir()
    with pytest.raises(FscilError, match="hold no images: hollow"):
        read_labelled(tmp_path)


def test_a_class_may_be_called_train(tmp_path):
    assert read_labelled(write_digits(tmp_path, {"train": 0, "bus": 1}, 0, 1)).classes == ["bus", "train"]


@pytest.mark.parametrize("plugins", [[Pixels, "np"], ["resnet20,ce,np"]])
def test_damaged_files_are_named_together_and_skipped_on_request(folder, tmp_path, cache, plugins):
    copy = copy_of(folder, tmp_path / "copy")
    PHOTO.save(half := copy / "train/digit 0/half.jpg")
    half.write_bytes(half.read_bytes()[: half.stat().st_size // 2])
    (copy / "train/digit 1/empty.jpg").touch()
    (copy / "test/digit 5/page.jpg").write_text("<html>404</html>")
    settings = {"dataset": copy, "base": 4, "ways": 2, "options": {} if Pixels in plugins else {"ce.epochs": 1}}
    with pytest.raises(FscilError, match=r"3 of the images .*page.jpg.*half.jpg.*empty.jpg"):
        run(plugins, **settings)
    result = run(plugins, skip_damaged=True, **settings)
    assert "Skipped 3 damaged images" in result["notes"][0]
    assert result["environment"]["encoded_images"] == (0 if Pixels in plugins else 94)
