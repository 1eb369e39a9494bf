"""The MNIST readers, and image transforms."""

import gzip
import hashlib
import http.server
import struct
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock as paddle
from oarlock.vision import transforms
from oarlock.vision.datasets import MNIST, FashionMNIST

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 28, 28), np.uint8)
COLOUR = PIXELS.transpose(1, 2, 0)


def idx(array):
    return struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


IMAGES, LABELS = gzip.compress(idx(PIXELS)), gzip.compress(idx(np.array([7, 0, 9], np.uint8)))


def read(folder, images=IMAGES, labels=LABELS, **options):
    (folder / "images").write_bytes(images)
    (folder / "labels").write_bytes(labels)
    return FashionMNIST(folder / "images", folder / "labels", download=False, **options)


@pytest.mark.parametrize(("backend", "dtype"), [(None, "uint8"), ("cv2", "float32")])
def test_samples(backend, dtype, tmp_path):
    image, label = read(tmp_path, backend=backend)[2]
    assert_array_equal(np.asarray(image), PIXELS[2].astype(dtype), strict=True)
    assert_array_equal(label, np.array([9], "int64"), strict=True)


def test_batches(tmp_path):
    steps = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.5], [0.5])])
    [(images, labels)] = paddle.io.DataLoader(read(tmp_path, transform=steps), batch_size=3)
    assert (images.dtype, labels.tolist()) == (paddle.float32, [[7], [0], [9]])
    assert_allclose(images.numpy(), PIXELS[:, None] / 127.5 - 1, atol=1e-6)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (IMAGES[:100], "cut short"),
        (idx(PIXELS)[:-1], "cut short"),
        (b"", "not an IDX file of images"),
        (LABELS, "not an IDX file of images"),
        (idx(PIXELS[:2]), "2 images, but .* 3 labels"),
    ],
    ids=range(5),
)
def test_bad_files(images, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, images)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The files that a server on the loopback interface gives in place of MNIST's."""
    files = {"t10k-images-idx3": IMAGES, "t10k-labels-idx1": LABELS}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = files.get(self.path[1:].removesuffix("-ubyte.gz"))
            self.send_response(404 if body is None else 200)
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr("oarlock.dataset.common.DATA_HOME", str(tmp_path))
        monkeypatch.setattr("oarlock.utils._transfer._PAUSE_SECONDS", 0)
        monkeypatch.setattr(MNIST, "URL_PREFIX", f"http://127.0.0.1:{server.server_port}/")
        sums = {name: hashlib.md5(data).hexdigest() for name, data in files.items()}
        monkeypatch.setattr(MNIST, "_CHECKSUMS", sums)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield files
        server.shutdown()


def test_download_is_cached_and_repaired(served, tmp_path):
    assert len(MNIST(mode="test")) == 3
    (tmp_path / "mnist/t10k-images-idx3-ubyte.gz").write_bytes(b"damaged")
    with pytest.raises(FileNotFoundError, match="no intact copy"):
        MNIST(mode="test", download=False)
    del served["t10k-labels-idx1"]
    assert len(MNIST(mode="test")) == len(MNIST(mode="test", download=False)) == 3


@pytest.mark.parametrize(("body", "message"), [(None, "404"), (b"other", "checksum")])
def test_failed_download_leaves_nothing(body, message, served, tmp_path):
    served["t10k-images-idx3"] = body
    with pytest.raises(RuntimeError, match=message):
        MNIST(mode="test")
    assert not list((tmp_path / "mnist").iterdir())


@pytest.mark.parametrize(
    ("transform", "image", "expected"),
    [
        (transforms.ToTensor(), COLOUR, PIXELS / 255),
        (transforms.ToTensor("HWC"), COLOUR.astype("float32"), COLOUR),
        (transforms.Transpose(), COLOUR, PIXELS),
        (transforms.Transpose(), PIXELS[0], PIXELS[:1]),
        (transforms.Normalize(1, 2), PIXELS, (PIXELS - 1.0) / 2),
        (transforms.Normalize([1], [2]), PIXELS[0], (PIXELS[:1] - 1.0) / 2),
        (transforms.Normalize([0, 1, 2], 1, "HWC", True), COLOUR, COLOUR[..., ::-1] - np.arange(3)),
    ],
)
def test_transform(transform, image, expected):
    result, label = transform((image, "label"))
    assert (tuple(result.shape), label) == (expected.shape, "label")
    assert_allclose(np.asarray(result), expected, atol=1e-6)


def test_normalize_names_a_wrong_layout():
    with pytest.raises(ValueError, match=r"CHW image of shape \[28, 28, 3\]"):
        transforms.Normalize(0, 1)(COLOUR)
