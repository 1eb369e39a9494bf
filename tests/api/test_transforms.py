"""Transforms: the three kinds of image agree with each other, and with NumPy."""

import colorsys
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import zoom

import oarlock as paddle
from oarlock.vision import transforms as T

NOISE = np.random.default_rng(0).integers(40, 200, (3, 4, 3), np.uint8)
PIXELS = np.array(Image.fromarray(NOISE).resize((24, 18), Image.Resampling.BILINEAR))
CORNERS = [[0, 0], [24, 0], [24, 18], [0, 18]]
KINDS = {
    "pillow": lambda: Image.fromarray(PIXELS),
    "array": PIXELS.copy,
    "bytes": lambda: paddle.to_tensor(PIXELS.transpose(2, 0, 1)),
    "batch": lambda: paddle.to_tensor(PIXELS.transpose(2, 0, 1)[None]),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def pixels(image):
    if isinstance(image, paddle.Tensor):
        return image.numpy().reshape(image.shape[-3:]).transpose(1, 2, 0)
    return np.atleast_3d(image)


def padded(rows, columns, mode="constant", **options):
    return np.pad(PIXELS, [rows, columns, (0, 0)], mode, **options)


def erased():
    result = PIXELS.copy()
    result[2:6, 3:8] = 7
    return result


LUMA = PIXELS @ np.array([[0.299], [0.587], [0.114]])
MOVED = padded((3, 0), (2, 0), constant_values=9)[:18, :24]
CASES = {  # A function, its arguments, the result, and the levels by which it may be off.
    "hflip": (T.hflip, (), PIXELS[:, ::-1], 0),
    "vflip": (T.vflip, (), PIXELS[::-1], 0),
    "crop": (T.crop, (2, 3, 4, 5), PIXELS[2:6, 3:8], 0),
    "crop outside": (T.crop, (-1, -2, 4, 5), padded((1, 0), (2, 0))[:4, :5], 0),
    "centre": (T.center_crop, ((4, 6),), PIXELS[7:11, 9:15], 0),
    "centre outside": (T.center_crop, (22,), padded((2, 2), (0, 0))[:, 1:23], 0),
    "pad": (T.pad, ((1, 2), 255), padded((2, 2), (1, 1), constant_values=255), 0),
    "pad less": (T.pad, ((-1, 2, 0, -3),), padded((2, 0), (0, 0))[:-3, 1:], 0),
    **{
        mode: (T.pad, ((1, 2, 3, 4), 0, mode), padded((2, 4), (1, 3), mode), 0)
        for mode in ("edge", "reflect", "symmetric")
    },
    "nearest": (T.resize, (36, "nearest"), PIXELS.repeat(2, 0).repeat(2, 1), 0),
    "bilinear": (T.resize, (36,), zoom(PIXELS, (2, 2, 1), float, 1, "nearest", grid_mode=True), 1),
    "quarter turn": (T.rotate, (90, "nearest", True), np.rot90(PIXELS), 0),
    "half turn": (T.rotate, (180, "bilinear"), PIXELS[::-1, ::-1], 0),
    "affine": (T.affine, (0, (2, 3), 1, 0, "nearest", 9), MOVED, 0),
    "perspective": (T.perspective, (CORNERS, np.add(CORNERS, (2, 3)), "nearest", 9), MOVED, 0),
    "erase": (T.erase, (2, 3, 4, 5, 7), erased(), 0),
    "grey": (T.to_grayscale, (3,), LUMA.repeat(3, 2), 0.6),
    "brightness": (T.adjust_brightness, (1.5,), np.minimum(PIXELS * 1.5, 255), 1),
    "saturation": (T.adjust_saturation, (0.5,), (PIXELS + LUMA) / 2, 1.3),
}


@each_kind
@pytest.mark.parametrize("case", CASES)
def test_function(case, kind):
    function, arguments, expected, tolerance = CASES[case]
    image = KINDS[kind]()
    result = function(image, *arguments)
    assert type(result) is type(image)
    assert (pixels(result).dtype, pixels(result).shape) == (np.uint8, expected.shape)
    assert_allclose(pixels(result), expected.astype(float), atol=tolerance)
    assert_array_equal(pixels(image), PIXELS)


@each_kind
def test_hue_and_contrast(kind):
    turn = -0.2 if kind == "array" else 0.2  # An array is taken to be BGR.
    colours = (colorsys.rgb_to_hsv(*pixel) for pixel in PIXELS.reshape(-1, 3).astype(float))
    expected = [colorsys.hsv_to_rgb((h + turn) % 1, s, v) for h, s, v in colours]
    assert_allclose(pixels(T.adjust_hue(KINDS[kind](), 0.2)).reshape(-1, 3), expected, atol=5)
    pivot = 74.0 if kind == "array" else LUMA.mean()
    assert_allclose(pixels(T.adjust_contrast(KINDS[kind](), 0.5)), (PIXELS + pivot) / 2, atol=1.3)


@pytest.mark.parametrize("kind", ["array", "bytes"])
def test_an_affine_map_is_pillows(kind):
    def warped(kind):
        center = (8.5, 6.5) if kind == "array" else (9, 7)
        return pixels(T.affine(KINDS[kind](), 20, (1, 0), 2.5, (10, 5), "bilinear", 0, center))

    assert_allclose(warped(kind).astype(int), warped("pillow"), atol=2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: T.rotate(x, 25, "bilinear", fill=0.5),
        lambda x: T.pad(x, 2, padding_mode="reflect"),
        lambda x: T.resize(x, (3, 7), "bicubic"),
        lambda x: T.adjust_hue(T.adjust_contrast(T.adjust_saturation(x, 0.8), 0.7), 0.1),
    ],
)
def test_tensors_have_gradients(function):
    rng = np.random.default_rng(1)
    x, direction = (paddle.to_tensor(rng.uniform(0.2, 0.8, (3, 4, 5))) for _ in range(2))
    x.stop_gradient = False
    function(x).square().sum().backward()
    above, below = (function(x + step * direction).square().sum() for step in (1e-6, -1e-6))
    assert_allclose((x.grad * direction).sum().item(), (above - below).item() / 2e-6, rtol=1e-5)


RANDOM = [
    (T.RandomResizedCrop((5, 7)), (5, 7)),
    (T.RandomResizedCrop(6, scale=(2, 3)), (6, 6)),
    (T.RandomCrop(8, 2), (8, 8)),
    (T.RandomCrop(30, pad_if_needed=True), (30, 30)),
    (T.RandomRotation((90, 90), expand=True), (24, 18)),
    (T.RandomAffine(20, (0.1, 0.2), (0.8, 1.2), (-5, 5, -9, 9)), (18, 24)),
    (T.RandomPerspective(1), (18, 24)),
    (T.RandomErasing(1, value=(1, 2, 3)), (18, 24)),
    (T.RandomErasing(1, value="random"), (18, 24)),
    (T.ColorJitter(0.4, 0.4, 0.4, 0.2), (18, 24)),
    (T.Compose([T.RandomHorizontalFlip(1), T.Pad(1), T.Resize(10), T.CenterCrop(9)]), (9, 9)),
]


@each_kind
@pytest.mark.parametrize(("transform", "shape"), RANDOM)
def test_a_random_transform_follows_the_seed(transform, shape, kind):
    def run():
        for seed in (random.seed, np.random.seed, paddle.seed):
            seed(3)
        return pixels(transform(KINDS[kind]()))

    assert run().shape == (*shape, 3)
    assert_array_equal(run(), run())
    assert not np.array_equal(run(), PIXELS)


def test_a_palette_survives_padding():
    image = Image.fromarray(PIXELS).quantize(8)
    result = T.pad(image, 1, padding_mode="edge")
    assert (result.mode, result.getpalette()) == ("P", image.getpalette())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: T.resize(PIXELS, (1, 2, 3)), "one or two positive"),
        (lambda: T.resize(PIXELS, 4, "box"), "interpolation must be"),
        (lambda: T.pad(PIXELS, (1, 2, 3)), "1, 2 or 4"),
        (lambda: T.hflip(PIXELS[None]), "HW or HWC"),
        (lambda: T.adjust_hue(PIXELS, 0.6), "-0.5, 0.5"),
        (lambda: T.adjust_contrast(PIXELS, -1), "negative"),
        (lambda: T.RandomCrop(20)(PIXELS), "pad_if_needed"),
        (lambda: T.RandomRotation((5, 1)), "ascending pair"),
        (lambda: T.ColorJitter(hue=0.7), "ascending pair"),
        (lambda: T.RandomVerticalFlip(2), "between 0 and 1"),
        (lambda: T.RandomErasing(1, value=(1, 2))(PIXELS), "3 channels"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@each_kind
@pytest.mark.parametrize("holder", [np.array, paddle.to_tensor])
def test_a_size_in_an_array_is_both_sides(holder, kind):
    assert pixels(T.Resize(holder([3, 5]))(KINDS[kind]())).shape == (3, 5, 3)
    assert pixels(T.resize(KINDS[kind](), holder(3))).shape == (3, 4, 3)


@each_kind
def test_a_numpy_fill_is_for_every_channel(kind):
    assert pixels(T.pad(KINDS[kind](), 1, np.uint8(255)))[0, 0].tolist() == [255] * 3


def test_a_key_needs_its_method():
    assert T.Resize(3, keys=("image", None))((PIXELS, PIXELS))[1] is PIXELS
    for keys in [("image", "mask"), "image"]:
        with pytest.raises(NotImplementedError, match="needs a method"):
            T.Resize(3, keys=keys)((PIXELS, PIXELS))


def test_integer_tensors_are_rounded_and_only_bytes_saturate():
    edge = np.array([[[0, 0, 255, 255]]])
    exact = T.resize(paddle.to_tensor(edge, "float32"), (1, 9), "bicubic").numpy()
    assert exact.min() < -1 and exact.max() > 256  # A cubic overshoots at an edge.
    for dtype, expected in [("uint8", exact.round().clip(0, 255)), ("int32", exact.round())]:
        result = T.resize(paddle.to_tensor(edge, dtype), (1, 9), "bicubic")
        assert_array_equal(result.numpy(), expected)


@pytest.mark.parametrize("scale", [0, 0.5, 1])
def test_a_random_perspective_moves_corners_inwards_by_a_share_of_half_a_side(scale):
    random.seed(0)
    draws = np.array([T.RandomPerspective().get_params(12, 8, scale) for _ in range(200)])
    assert (draws[:, 0] == [[0, 0], [11, 0], [11, 7], [0, 7]]).all()
    inwards = (draws[:, 1] - draws[:, 0]) * [[1, 1], [-1, 1], [-1, -1], [1, -1]]
    assert inwards.min(0).tolist() == [[0, 0]] * 4
    assert inwards.max(0).tolist() == [[6 * scale, 4 * scale]] * 4


def test_the_checks_that_custom_transforms_use():
    checks = T.functional._is_pil_image, T.functional._is_numpy_image, T.functional._is_tensor_image
    images = [Image.fromarray(PIXELS), PIXELS, paddle.to_tensor(PIXELS)]
    assert_array_equal([[check(image) for image in images] for check in checks], np.eye(3))
    by_rank = [T.functional._is_numpy_image(np.ones([2] * rank)) for rank in (1, 2, 3, 4)]
    assert by_rank == [False, True, True, False]


@each_kind
def test_grey_has_one_channel_or_three(kind):
    assert_allclose(pixels(T.to_grayscale(KINDS[kind]())), LUMA, atol=0.6)
    for channels in (0, 2, 4):
        with pytest.raises(ValueError, match="num_output_channels"):
            T.to_grayscale(KINDS[kind](), channels)
