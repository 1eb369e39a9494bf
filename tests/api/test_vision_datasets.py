"""Data sets that are read from archives and folders."""

import io
import pickle
import tarfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from scipy.io import savemat

from oarlock import vision
from oarlock.vision import datasets

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
ROWS = PIXELS.transpose(0, 3, 1, 2).reshape(3, -1)


def archive(path, files):
    with tarfile.open(path, "w:gz") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return path


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "png")
    return file.getvalue()


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize(
    ("kind", "key", "names"),
    [
        (datasets.Cifar10, b"labels", ["data_batch_2", "data_batch_1", "test_batch"]),
        (datasets.Cifar100, b"fine_labels", ["train_b", "train", "test"]),
    ],
)
def test_cifar(kind, key, names, protocol, tmp_path):
    batches = [pickle.dumps({b"data": ROWS[[i]], key: [i]}, protocol) for i in range(3)]
    path = archive(tmp_path / "a.tgz", {f"cifar/{n}": data for n, data in zip(names, batches)})
    assert [label.tolist() for _, label in kind(path, download=False)] == [1, 0]
    assert_array_equal(kind(path, "test")[0][0], PIXELS[2], strict=True)
    assert_array_equal(kind(path, "test", backend="cv2")[0][0], np.float32(PIXELS[2]), strict=True)


def test_cifar_runs_no_code_and_names_bad_files(tmp_path, monkeypatch):
    monkeypatch.setattr("oarlock.dataset.common.DATA_HOME", str(tmp_path))
    with pytest.raises(ValueError, match=r"not plain data.*print"):
        datasets.Cifar10(archive(tmp_path / "a", {"data_batch_1": pickle.dumps(print)}))
    with pytest.raises(ValueError, match="no test batches"):
        datasets.Cifar10(tmp_path / "a", "test")
    with pytest.raises(ValueError, match="not a whole tar archive"):
        datasets.Cifar10(__file__)
    with pytest.raises(FileNotFoundError, match="or pass data_file"):
        datasets.Cifar10(download=False)


def test_flowers(tmp_path):
    images = {f"jpg/image_{i + 1:05}.jpg": png(each) for i, each in enumerate(PIXELS)}
    files = archive(tmp_path / "a.tgz", images), tmp_path / "labels.mat", tmp_path / "sets.mat"
    savemat(files[1], {"labels": [7, 8, 9]})
    savemat(files[2], {"tstid": [3, 1], "trnid": [2], "valid": [4]})
    (image, label), _ = datasets.Flowers(*files, transform=vision.hflip, download=False)
    assert_array_equal(image, PIXELS[2, :, ::-1])
    assert label.tolist() == [9]
    with pytest.raises(ValueError, match="does not hold jpg/image_00004"):
        datasets.Flowers(*files, mode="valid")


def test_voc(tmp_path):
    files = {"ImageSets/Segmentation/val.txt": b"b\na\n"}
    for stem, each in zip("ab", PIXELS):
        files[f"JPEGImages/{stem}.jpg"] = png(each)
        files[f"SegmentationClass/{stem}.png"] = png(each[..., 0])
    path = archive(tmp_path / "a", {f"VOCdevkit/VOC2012/{name}": files[name] for name in files})
    (image, label), _ = datasets.VOC2012(path, "valid", backend="cv2")
    assert_array_equal(image, PIXELS[1])
    assert_array_equal(label, PIXELS[1, ..., 0])


def test_folders(tmp_path):
    for name, each in zip(["dog/a.PNG", "cat/deep/b.png", "cat/c.txt"], PIXELS):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(png(each))
    labelled = datasets.DatasetFolder(tmp_path)
    assert (labelled.class_to_idx, labelled.targets) == ({"cat": 0, "dog": 1}, [0, 1])
    assert_array_equal(labelled[1][0], PIXELS[0])
    chosen = datasets.ImageFolder(tmp_path, str, is_valid_file=lambda path: path.endswith("txt"))
    assert list(chosen) == [[str(tmp_path / "cat/c.txt")]]
    vision.set_image_backend("cv2")
    try:
        assert isinstance(labelled[0][0], np.ndarray)
    finally:
        vision.set_image_backend("pil")
    with pytest.raises(RuntimeError, match="no valid files"):
        datasets.ImageFolder(tmp_path, extensions=[".gif"])


def test_folders_leave_out_what_tools_put_there(tmp_path):
    root = tmp_path / ".cache"  # The root itself may be hidden.
    litter = ["cat/._a.png", ".ipynb_checkpoints/a.png", "__MACOSX/cat/a.png", "dog/.DS_Store"]
    litter += ["cat/.ipynb_checkpoints/a-checkpoint.png", "dog/deep/__MACOSX/b.png"]
    for name in ["cat/a.png", "dog/deep/b.png", *litter]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    paths = [str(root / "cat/a.png"), str(root / "dog/deep/b.png")]
    labelled = datasets.DatasetFolder(root)
    assert (labelled.classes, labelled.samples) == (["cat", "dog"], [*zip(paths, [0, 1])])
    assert datasets.ImageFolder(root, is_valid_file=bool).samples == paths


@pytest.fixture
def read_as_cv2(tmp_path):
    def read(image, ending, **options):
        image.save(tmp_path / f"a.{ending}", **options)
        return datasets.ImageFolder(tmp_path, extensions=[ending])[0][0]

    vision.set_image_backend("cv2")
    yield read
    vision.set_image_backend("pil")


@pytest.mark.parametrize("ending", ["png", "tif", "webp", "jpg"])
def test_cv2_turns_photos_upright(ending, read_as_cv2):
    image, exif = Image.fromarray(PIXELS[0, :8]), Image.Exif()
    stored = Image.fromarray(read_as_cv2(image, ending))
    for exif[0x0112] in range(10):
        stored.getexif().update(exif)
        expected = np.asarray(ImageOps.exif_transpose(stored))
        assert_array_equal(read_as_cv2(image, ending, exif=exif), expected, strict=True)
    if ending != "tif":
        assert_array_equal(read_as_cv2(image, ending, exif=b"Exif\0\0damaged"), stored)


@pytest.mark.parametrize("ending", ["png", "tif", "pgm"])
def test_sixteen_bits_are_scaled(ending, read_as_cv2, tmp_path):
    scan = Image.fromarray(
        np.array([[0, 1024, 30463, 65535]], "int32" if ending == "pgm" else "uint16")
    )
    assert read_as_cv2(scan, ending).tolist() == [[[x] * 3 for x in (0, 4, 118, 255)]]
    assert vision.image_load(tmp_path / f"a.{ending}", "tensor")[0].tolist() == [[0, 4, 118, 255]]


@pytest.mark.parametrize(
    ("mode", "colour", "ending", "expected"),
    [
        ("1", 1, "png", [255, 255, 255]),
        ("LA", (90, 0), "png", [90, 90, 90]),
        ("RGBA", (200, 100, 50, 51), "png", [200, 100, 50]),
        ("RGBA", (200, 100, 50, 51), "tif", [40, 20, 10]),
        ("CMYK", (255, 0, 0, 51), "tif", [0, 204, 204]),
        ("P", (200, 100, 50, 51), "png", [200, 100, 50]),
    ],
)
def test_cv2_gives_three_channels(mode, colour, ending, expected, read_as_cv2):
    image = Image.new("RGBA" if mode == "P" else mode, (1, 1), colour).convert(mode)
    assert read_as_cv2(image, ending).tolist() == [[expected]]


def test_an_unreadable_image_is_named(read_as_cv2, tmp_path):
    with pytest.raises(OSError, match=r"a\.tif: its 32-bit values"):
        read_as_cv2(Image.new("F", (1, 1)), "tif")
    (tmp_path / "a.png").write_bytes(png(PIXELS[0])[:200])
    with pytest.raises(OSError, match=r"a\.png: .*truncated"):
        datasets.ImageFolder(tmp_path)[0]
