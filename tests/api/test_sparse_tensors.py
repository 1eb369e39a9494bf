"""`paddle.sparse`, against the same work on dense tensors."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from derivatives import check_derivatives, check_values

import oarlock as paddle
from oarlock import nn, sparse
from oarlock import to_tensor as T
from oarlock.nn import functional as F
from oarlock.sparse.nn import functional as SF
from oarlock.static import InputSpec


def dense(*shape, seed=0, share=1.0, axes=None):
    """Only that `share` of the positions on its first `axes` are not zero."""
    rng = np.random.default_rng(seed)
    is_used = rng.random(shape[:axes]) < share
    return rng.standard_normal(shape) * is_used.reshape(
        is_used.shape + (1,) * len(shape[is_used.ndim :])
    )


def stored(array, kind):
    return T(array).to_sparse_csr() if kind == "csr" else T(array).to_sparse_coo(array.ndim)


def refilled(x, values):
    settings = {"shape": x.shape, "stop_gradient": values.stop_gradient}
    if x.is_sparse_csr():
        return sparse.sparse_csr_tensor(x.crows(), x.cols(), values, **settings)
    return sparse.sparse_coo_tensor(x.indices(), values, **settings)


A, B, C = dense(2, 4, 5, share=0.4), dense(2, 4, 5, seed=1, share=0.4), dense(2, 5, 3, seed=2)
SHARES = np.exp(A) * (A != 0)
CASES = {
    "sin": (sparse.sin, np.sin(A)),
    "scaled": (lambda x: -2 * x / 4, A / -2),
    "subtract": (lambda x: x - stored(B, "coo"), A - B),
    "multiply": (lambda x: sparse.multiply(x, x + stored(B, "csr")), A * (A + B)),
    "mask_as": (lambda x: sparse.mask_as(x.to_dense() + 1, stored(B, "coo")), (A + 1) * (B != 0)),
    "transpose": (lambda x: sparse.transpose(x, [2, 0, 1]), A.transpose(2, 0, 1)),
    "reshape": (lambda x: sparse.reshape(x, [-1, 10]), A.reshape(-1, 10)),
    "slice": (lambda x: sparse.slice(x, [1, -1], [1, -3], [9, -1]), A[:, 1:, -3:-1]),
    "sum": (lambda x: sparse.sum(x, 1), A.sum(1)),
    "sum_kept": (lambda x: sparse.sum(x, [0, -1], keepdim=True), A.sum((0, 2), keepdims=True)),
    "matmul": (lambda x: sparse.matmul(x, x.to_dense().mT), A @ A.swapaxes(1, 2)),
    "sparse_product": (lambda x: x @ sparse.transpose(x, [0, 2, 1]), A @ A.swapaxes(1, 2)),
    "mv": (lambda x: sparse.mv(x, T(C[..., 0])), (A @ C)[..., 0]),
    "addmm": (lambda x: sparse.addmm(T(B[..., :3]), x, T(C), 2, 3), 2 * B[..., :3] + 3 * A @ C),
    "masked_matmul": (
        lambda x: sparse.masked_matmul(x.to_dense(), T(C) @ x.to_dense()[:, :3], x),
        (A @ C @ A[:, :3]) * (A != 0),
    ),
    "softmax": (SF.softmax, SHARES / np.maximum(SHARES.sum(-1, keepdims=True), 1e-9)),
}


@pytest.mark.parametrize("kind", ["coo", "csr"])
@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives(name, kind):
    (function, expected), x = CASES[name], stored(A, kind)

    def of_values(values):
        result = function(refilled(x, values))
        return result.to_dense() if result.is_sparse() else result

    check_values(of_values(x.values()), expected)
    check_derivatives(of_values, x.values().numpy(), order=1 + (kind == "csr"))


def test_the_parts_are_scipys():
    x, expected = stored(A[0], "csr"), scipy.sparse.csr_array(A[0])
    parts = (x.crows(), x.cols(), x.values())
    check_values(parts, (expected.indptr, expected.indices, expected.data))
    check_values(
        sparse.sparse_csr_tensor(*parts, [4, 5]).to_sparse_coo(2).indices(), np.nonzero(A[0])
    )


def test_values_at_one_position_are_one_element():
    x = sparse.sparse_coo_tensor([[2, 0, 2]], [1.0, 5.0, -3.0], stop_gradient=False)
    assert (x.shape, x.nnz(), x.is_coalesced()) == ([3], 3, False)
    assert paddle.ones([3]).is_same_shape(x)
    assert x.coalesce().values().tolist() == [5, -2]
    squares = sparse.square(x)
    assert squares.to_dense().tolist() == [25, 0, 4]
    squares.backward()
    assert x.grad.values().tolist() == [-4, 10, -4]


def test_copies_and_printing():
    x = T([[0, 1.5], [2, 0]]).to_sparse_csr()
    for other in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert repr(other).splitlines() == [
            "Tensor(shape=[2, 2], dtype=paddle.float32, place=Place(cpu), stop_gradient=True, ",
            "       crows=[0, 1, 2], ",
            "       cols=[1, 0], ",
            "       values=[1.50000000, 2.        ])",
        ]


POINTS = dense(2, 4, 5, 3, 2, share=0.2, axes=4)
IS_POINT = T(POINTS.any(-1, keepdims=True).astype(float))


@pytest.mark.parametrize("settings", [{}, {"stride": 2, "padding": 1}, {"dilation": (1, 2, 1)}])
def test_convolution(settings):
    x, weight = T(POINTS).to_sparse_coo(4), dense(3, 2, 3, 2, 4)

    def expected(image, filters):
        return F.conv3d(image, filters.transpose([4, 3, 0, 1, 2]), **settings, data_format="NDHWC")

    def found(values, filters):
        return SF.conv3d(
            refilled(x, values), filters, paddle.ones([4], "float64"), **settings
        ).to_dense()

    is_reached = expected(IS_POINT, paddle.ones([3, 2, 3, 1, 1], "float64")).clip(0, 1)
    check_values(
        found(x.values(), T(weight)), (expected(T(POINTS), T(weight)) + is_reached).numpy()
    )
    check_derivatives(found, x.values().numpy(), weight, order=1)


def test_a_submanifold_convolution_keeps_the_points():
    x, weight = T(POINTS).to_sparse_coo(4), T(dense(3, 3, 3, 2, 4))
    whole = F.conv3d(T(POINTS), weight.transpose([4, 3, 0, 1, 2]), padding=1, data_format="NDHWC")
    for _ in range(2):  # The second time, its windows are known.
        result = SF.subm_conv3d(x, weight)
        check_values(
            (result.to_dense(), result.indices()), ((whole * IS_POINT).numpy(), x.indices().numpy())
        )


def test_pooling_and_normalising_see_only_the_points():
    x = T(POINTS).to_sparse_coo(4)
    hidden = T(np.where(POINTS, POINTS, -99))
    largest = F.max_pool3d(hidden, 2, data_format="NDHWC").numpy()
    check_values(sparse.nn.MaxPool3D(2)(x).to_dense(), np.where(largest > -99, largest, 0))
    values = x.values().numpy()
    normal = sparse.nn.BatchNorm(2).astype("float64")(x).values()
    check_values(normal, (values - values.mean(0)) / np.sqrt(values.var(0) + 1e-5), 1e-6)


def test_attention():
    query, key, value = (dense(1, 2, 4, 3, seed=seed) for seed in range(3))
    pairs, is_real = np.tril(np.ones((2, 4, 4))), np.array([[1.0, 0, 1, 1]])
    scores = np.where(pairs * is_real, query @ key.swapaxes(2, 3) / 3**0.5, -np.inf)
    found = SF.attention(T(query), T(key), T(value), stored(pairs, "csr"), T(is_real))
    check_values(found, scipy.special.softmax(scores, -1) @ value)


def test_principal_components():
    found = sparse.pca_lowrank(stored(A[0], "coo"), 3)[1]
    check_values(found, np.linalg.svd(A[0] - A[0].mean(0))[1][:3], 1e-6)


class Diffusion(nn.Layer):
    def __init__(self):
        super().__init__()
        self.edges = stored(A[0].astype("f"), "csr")

    def forward(self, x):
        return sparse.matmul(self.edges, x)


def test_a_layer_may_hold_a_sparse_tensor(tmp_path):
    layer, x, expected = Diffusion().to("cpu"), T(C[0], "float32"), A[0] @ C[0]
    paddle.jit.save(layer, tmp_path / "model", [InputSpec([5, None])])
    check_values(paddle.jit.load(tmp_path / "model")(x), expected, 1e-5)
    with paddle.amp.auto_cast(dtype="bfloat16"):
        check_values(layer(x.astype("bfloat16")).astype("float32"), expected, 5e-2)
    check_values(layer.astype("float64")(T(C[0])), expected, 1e-6)


@pytest.mark.parametrize("full_graph", [False, True])
def test_a_converted_function_follows_the_positions(full_graph):
    convert, layer = paddle.jit.to_static(full_graph=full_graph), Diffusion().astype("float64")
    given = convert(lambda x, y: sparse.matmul(x, y))
    made = convert(lambda x, y: sparse.matmul(sparse.sin(x.to_sparse_coo(2)), y))
    held = convert(lambda y: layer(y))
    for x in (A[0], A[0], A[0], A[0, ::-1], B[0]):
        layer.edges = stored(x, "coo")
        check_values((given(layer.edges, T(C[0])), held(T(C[0]))), [x @ C[0]] * 2)
        check_values(made(T(x), T(C[0])), np.sin(x) @ C[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: paddle.exp(x), "takes no sparse tensor"),
        (lambda x: sparse.sin(x.to_dense()), "expected a sparse tensor"),
        (lambda x: x.crows(), "expected a CSR tensor"),
        (lambda x: x + stored(A[0], "coo"), "one shape"),
        (lambda x: x @ T(A), r"\[..., k, n\]"),
        (lambda x: x @ T(C, "float32"), "one dtype"),
        (lambda x: sparse.reshape(x, [7, -1]), "cannot take"),
        (lambda x: sparse.sparse_coo_tensor([[0, 3]], [1, 2], [3]), "out of range"),
        (lambda x: sparse.sparse_coo_tensor([[0.5]], [1]), "integers"),
        (lambda x: sparse.sparse_csr_tensor([0, 2, 1], [0], [1], [2, 2]), "must rise"),
        (lambda x: sparse.sparse_csr_tensor([0, 1], [-1], [1], [1, 2]), "out of range"),
        (
            lambda x: SF.subm_conv3d(T(POINTS).to_sparse_coo(4), T(dense(1, 1, 1, 2, 1)), None, 2),
            "stride",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(stored(A, "coo"))
