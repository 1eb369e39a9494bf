"""Detection operators, against cases that can be worked out and against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import map_coordinates

import oarlock as paddle
from oarlock.nn import functional as F
from oarlock.vision import ops

T = paddle.to_tensor
RAMP = T(np.arange(48.0).reshape(1, 1, 6, 8))
ONE = T([1], "int32")
BOXES = T(np.array([[0.3, 0.6, 4.2, 3.1], [-2, 1, 3, 9], [1, 1, 2, 2], [20, 20, 25, 25]]))
COUNTS = T([1, 3], "int32")
# The first two boxes share a cell and an anchor, and the last is padding.
TRUTH = T(np.array([[[0.3, 0.6, 0.4, 0.5], [0.31, 0.6, 0.4, 0.45], [0.8, 0.2, 0.1, 0.2], [0] * 4]]))
ANCHORS = [3, 4, 12, 12, 30, 20]
CLUSTER = T([[0.0, 0, 4, 4], [0, 0, 4, 3], [10, 10, 12, 12], [0, 1, 4, 4]])


def normal(*shape, seed=0):
    return T(np.random.default_rng([seed, *shape]).normal(size=shape))


DIFFERENTIABLE = {
    "roi_align": (lambda x: ops.RoIAlign((2, 3), 0.9)(x, BOXES, COUNTS), [(2, 3, 5, 6)]),
    "unaligned": (lambda x: ops.roi_align(x, BOXES, COUNTS, 2, 1, 3, False), [(2, 1, 5, 6)]),
    "roi_pool": (lambda x: ops.RoIPool(2)(x, BOXES, COUNTS), [(2, 3, 5, 6)]),
    "psroi_pool": (lambda x: ops.PSRoIPool((2, 3))(x, BOXES, COUNTS), [(2, 12, 5, 6)]),
    "deform_conv2d": (
        lambda x, offset, w, b, mask: ops.deform_conv2d(x, offset, w, b, 2, 1, 1, 2, 2, mask),
        [(2, 4, 5, 4), (2, 24, 3, 3), (6, 2, 3, 2), (6,), (2, 12, 3, 3)],
    ),
    "yolo_loss": (
        lambda x: ops.yolo_loss(x, TRUTH, T([[0, 1, 1, -1]]), ANCHORS, [0, 1], 2, 0.5, 8),
        [(1, 14, 3, 4)],
    ),
    "box_coder": (lambda x: ops.box_coder(BOXES, None, x, "decode_center_size"), [(2, 4, 4)]),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("order", [1, 2])
def test_gradients(name, order):
    function, shapes = DIFFERENTIABLE[name]
    directions = [normal(*shape, seed=1) for shape in shapes]

    def derivatives(step):
        xs = [normal(*shape) + step * each for shape, each in zip(shapes, directions)]
        for x in xs:
            x.stop_gradient = False
        values = [function(*xs).square().sum()]
        for _ in range(order):
            grads = paddle.grad(values[-1], xs, create_graph=True)
            values.append(sum((grad * each).sum() for grad, each in zip(grads, directions)))
        return [value.item() for value in values[-2:]]

    slope = (derivatives(1e-6)[0] - derivatives(-1e-6)[0]) / 2e-6
    assert_allclose(derivatives(0)[1], slope, rtol=1e-5)


def test_regions_of_a_ramp():
    box = T(np.array([[1.0, 1, 5, 5]]))
    grid = np.array([[13.5, 15.5], [29.5, 31.5]])
    assert_allclose(ops.roi_align(RAMP, box, ONE, 2)[0, 0].numpy(), grid)
    assert_allclose(ops.roi_align(RAMP, box * 2, ONE, 2, 0.5, 1, False)[0, 0].numpy(), grid + 4.5)
    assert ops.roi_pool(RAMP, box, ONE, 2).tolist() == [[[[27, 29], [43, 45]]]]
    planes = RAMP + T(np.arange(4.0)).reshape([4, 1, 1]) * 100
    assert_allclose(ops.psroi_pool(planes, box, ONE, 2).flatten().numpy(), [18, 120, 234, 336])


def test_whole_offsets_shift_a_convolution():
    layer = ops.DeformConv2D(4, 6, 3, padding=1, groups=2).astype("float64")
    x, offset = normal(2, 4, 5, 6), T(np.zeros((2, 18, 5, 6)))
    offset[:, 1::2] = 1
    expected = F.conv2d(x, layer.weight, layer.bias, padding=[1, 1, 0, 2], groups=2)
    assert_allclose(layer(x, offset).numpy(), expected.numpy(), atol=1e-12)


@pytest.mark.parametrize("normalized", [True, False])
def test_decoding_undoes_encoding(normalized):
    variance, targets = [0.1, 0.1, 0.2, 0.2], BOXES[:2] * 1.5
    codes = ops.box_coder(BOXES, variance, targets, box_normalized=normalized)
    back = ops.box_coder(BOXES, variance, codes, "decode_center_size", normalized)
    shift = 0 if normalized else -0.5  # As in Paddle, encoding takes the centre without the pixel.
    assert_allclose(back.numpy(), targets.unsqueeze(1).expand([2, 4, 4]).numpy() + shift)


def test_prior_boxes():
    boxes, variances = ops.prior_box(RAMP[..., :1, :2], paddle.ones([1, 3, 8, 16]), [2], [8], [4])
    assert boxes.shape == variances.shape == [1, 2, 3, 4]
    expected = [[11, 3, 13, 5], [10, 3.5, 14, 4.5], [10, 2, 14, 6]]
    assert_allclose(boxes[0, 1].numpy() * [16, 8, 16, 8], expected)


def test_yolo_at_zero():
    x = paddle.zeros([1, 7, 2, 2])
    boxes, scores = ops.yolo_box(x, T([[32, 64]]), [4, 8], 2, 0.4, 8)
    assert (boxes[0, 1].tolist(), scores[0, 1].tolist()) == ([40, 0, 56, 16], [0.25, 0.25])
    assert not ops.yolo_box(x, T([[32, 64]]), [4, 8], 2, 0.6, 8)[0].any()
    loss = ops.yolo_loss(x, T([[[0.25, 0.25, 0.25, 0.5]]]), T([[1]]), [4, 8], [0], 2, 0.7, 8)
    assert_allclose(loss.numpy(), [np.log(2) * (2 * (2 - 0.125) + 2 + 4)], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 2]),
        ({"iou_threshold": 0.8}, [0, 1, 2, 3]),
        ({"scores": T([0.1, 0.9, 0.5, 0.7]), "iou_threshold": 0.6}, [1, 3, 2]),
        ({"scores": T([0.1, 0.9, 0.5, 0.7]), "top_k": 1}, [1]),
        ({"category_idxs": T([0, 1, 2, 1]), "categories": [0, 1]}, [0, 1]),
    ],
)
def test_nms(options, expected):
    assert ops.nms(CLUSTER, **options).tolist() == expected


def test_matrix_nms():
    scores = T([[[1.0] * 4, [0.9, 0.8, 0.5, 0.05]]])
    out, counts, index = ops.matrix_nms(CLUSTER[None], scores, 0.1, 0, -1, -1, return_index=True)
    assert (counts.tolist(), index.tolist()) == ([3], [[0], [2], [1]])
    assert_allclose(out[:, :2].numpy(), [[1, 0.9], [1, 0.5], [1, 0.8 * 0.25]], rtol=1e-6)
    assert ops.matrix_nms(CLUSTER[None], scores, 1, 0, -1, -1)[0].shape == [0, 6]


def test_proposals():
    scores, deltas = T([0.1, 0.9, 0.5, 0.7]).reshape([1, 4, 1, 1]), paddle.zeros([1, 16, 1, 1])
    boxes, kept, counts = ops.generate_proposals(
        scores, deltas, T([[11.0, 20]]), CLUSTER, CLUSTER, nms_thresh=0.4, return_rois_num=True
    )
    assert (boxes.tolist(), counts.tolist()) == ([[0, 0, 4, 3], [10, 10, 12, 11]], [2])
    assert_allclose(kept.numpy(), [[0.9], [0.5]])


def test_levels():
    levels, restore, counts = ops.distribute_fpn_proposals(CLUSTER, 2, 4, 3, 4, rois_num=COUNTS)
    assert [each.tolist() for each in counts] == [[0, 3], [1, 0], [0, 0]]
    assert_array_equal(paddle.concat(levels)[restore.flatten()].numpy(), CLUSTER.numpy())


def test_reading_an_image(tmp_path):
    Image.new("RGB", (5, 4), (200, 100, 50)).save(tmp_path / "a.jpg")
    data = ops.read_file(tmp_path / "a.jpg")
    assert_allclose(ops.decode_jpeg(data).numpy()[:, 3, 4], [200.0, 100, 50], atol=2)
    assert ops.decode_jpeg(data, "gray").shape == [1, 4, 5]
    assert paddle.vision.image_load(tmp_path / "a.jpg", "tensor").shape == [3, 4, 5]
    with pytest.raises(ValueError, match="not a whole image"):
        ops.decode_jpeg(data[:50])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.roi_align(RAMP, BOXES, ONE, 2), "there are 4 boxes"),
        (lambda: ops.roi_pool(RAMP, BOXES[:1] / 0, ONE, 2), "finite"),
        (lambda: ops.roi_pool(RAMP, BOXES, COUNTS, 2), r"boxes_num must have the shape \[1\]"),
        (lambda: ops.psroi_pool(RAMP, BOXES[:1], ONE, 2), "do not divide"),
        (
            lambda: ops.deform_conv2d(RAMP, RAMP, RAMP),
            r"offset must have the shape \[1, 96, 1, 1\]",
        ),
        (lambda: ops.nms(CLUSTER, categories=[0]), "both"),
        (lambda: ops.distribute_fpn_proposals(CLUSTER, 2, 4, 3, 4, rois_num=ONE), "add up to 4"),
        (
            lambda: ops.yolo_loss(normal(1, 7, 3, 3), TRUTH, T([[2] * 4]), [4, 8], [0], 2, 0.5, 8),
            "from 0 to 1",
        ),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("classes", "smooth", "expected"),
    [(2, True, 51.7697), (2, False, 51.80697), (50, True, 162.90351), (50, False, 164.04444)],
)
def test_yolo_loss_is_paddles(classes, smooth, expected):
    x = T(np.sin(np.arange(32.0 * (5 + classes))).reshape(1, -1, 4, 4) + 0.5)
    labels, scores = T([[0, 1, 1, 0]], "int32"), T([[1, 0.5, 0.8, 1]], "float64")
    loss = ops.yolo_loss(x, TRUTH, labels, ANCHORS, [0, 1], classes, 0.5, 8, scores, smooth)
    assert_allclose(loss.numpy(), [expected], rtol=1e-6)


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize("box", [(-0.5, -0.4, 2, 3), (4.2, 3.3, 8, 6), (0, 0, 8, 6)])
def test_roi_align_averages_linear_samples_up_to_the_edges(box, aligned):
    x, (left, top, right, bottom) = normal(1, 1, 6, 8), np.array(box) - 0.5 * aligned
    shares = (np.arange(6) + 0.5) / 6  # Two bins of three samples.
    points = np.meshgrid(top + shares * (bottom - top), left + shares * (right - left))
    samples = map_coordinates(x.numpy()[0, 0], points, order=1, mode="nearest").T
    found = ops.roi_align(x, T([box], "float64"), ONE, 2, sampling_ratio=3, aligned=aligned)
    assert_allclose(found.numpy()[0, 0], samples.reshape(2, 3, 2, 3).mean((1, 3)))
