"""`paddle.linalg` against NumPy and SciPy, and its derivatives against finite differences."""

import numpy as np
import pytest
import scipy.linalg
from derivatives import check_derivatives, check_values

import oarlock as paddle
from oarlock import linalg, to_tensor

SQUARE, TALL, WIDE = (2, 3, 3), (2, 4, 2), (2, 2, 4)


def sample(shape, kind, seed=0):
    random = np.random.default_rng(seed)
    values = random.standard_normal(shape)
    return values + 1j * random.standard_normal(shape) if kind == "complex" else values


def H(x):
    return x.conj().mT


def gram(x):
    return x @ H(x)


def each(function):
    return lambda *stacks: np.array([function(*matrices) for matrices in zip(*stacks)])


def same(function):
    """A case that is written once for both libraries."""
    return lambda *xs: function(linalg, *xs), lambda *xs: function(np.linalg, *xs)


def rebuilt_svd(library, x):
    u, s, vh = library.svd(x, full_matrices=False)
    return (u * (s**3)[..., None, :]) @ vh, abs(u), abs(vh)


def null_projectors(library, x):
    u, _, vh = library.svd(x, full_matrices=True)
    return gram(u[..., 2:]) + 0, gram(H(vh)[..., 2:]) + 0


def eigh_parts(library, x):
    w, v = library.eigh(x + H(x), "U")
    return w, gram(v[..., :1])


def eig_parts(library, x):
    w, v = library.eig(x)
    return (w**3).sum(-1), ((abs(v) ** 4) * abs(w)[..., None, :]).sum(-1)


def complete_qr(library, x):
    q, r = library.qr(x, "complete")
    return q[..., :2], gram(q[..., 2:]), r


def numpy_lu(x):
    factors = [scipy.linalg.lu(matrix) for matrix in x]
    return [np.array(stack) for stack in zip(*factors)]


def reflections(x, tau):
    vectors, q = np.tril(x, -1) + np.eye(*x.shape), np.eye(len(x))
    for v, t in zip(vectors.T, tau):
        q = q @ (np.eye(len(x)) - t * np.outer(v, v.conj()))
    return q


# Each case: the function, its reference, and the shapes of the operands.
CASES = {
    "inv": (*same(lambda m, x: m.inv(x)), SQUARE),
    "det": (*same(lambda m, x: m.det(x)), SQUARE),
    "slogdet": (linalg.slogdet, lambda x: np.stack(np.linalg.slogdet(x)), SQUARE),
    "solve": (*same(lambda m, a, b: m.solve(a, b)), SQUARE, (3, 2)),
    "solve vector": (*same(lambda m, a, b: m.solve(a, b)), SQUARE, (3,)),
    "solve right": (
        lambda a, b: linalg.solve(a, b, left=False),
        lambda a, b: b @ np.linalg.inv(a),
        SQUARE,
        (2, 1, 3),
    ),
    "triangular": (
        linalg.triangular_solve,
        lambda a, b: np.linalg.solve(np.triu(a), b),
        (3, 3),
        (5, 3, 2),
    ),
    "triangular unit": (
        lambda a, b: linalg.triangular_solve(a, b, False, True, True),
        lambda a, b: np.linalg.solve((np.tril(a, -1) + np.eye(3)).mT, b),
        SQUARE,
        (3, 2),
    ),
    "cholesky": (*same(lambda m, x: m.cholesky(gram(x))), WIDE),
    "cholesky upper": (*same(lambda m, x: m.cholesky(gram(x), upper=True)), WIDE),
    "cholesky_solve": (
        lambda b, u: linalg.cholesky_solve(b, u, True),
        lambda b, u: np.linalg.solve(gram(H(np.triu(u))), b),
        (2, 2, 1),
        (2, 2, 2),
    ),
    "cholesky_inverse": (linalg.cholesky_inverse, lambda x: np.linalg.inv(gram(x)), (2, 2)),
    "lu_solve": (
        lambda a, b: [linalg.lu_solve(b, *linalg.lu(a), trans) for trans in "NTC"],
        lambda a, b: [np.linalg.solve(m, b) for m in (a, a.mT, H(a))],
        SQUARE,
        (2, 3, 2),
    ),
    "qr complete": (*same(complete_qr), TALL),
    "svd null spaces": (*same(null_projectors), TALL),
    "svd null spaces wide": (*same(null_projectors), WIDE),
    "eigh": (*same(eigh_parts), SQUARE),
    "eigvalsh": (*same(lambda m, x: m.eigvalsh(x + H(x))), SQUARE),
    "eig": (*same(eig_parts), SQUARE),
    "eigvals": (*same(lambda m, x: (m.eigvals(x) ** 3).sum(-1)), SQUARE),
    "pinv deficient": (*same(lambda m, a, b: m.pinv(a @ b, 1e-9)), TALL, WIDE),
    "pinv hermitian": (*same(lambda m, x: m.pinv(x + H(x), hermitian=True)), SQUARE),
    "lstsq": (
        lambda a, b: linalg.lstsq(a, b, driver="gelsd"),
        np.linalg.lstsq,
        (4, 2),
        (4, 3),
    ),
    "matrix_exp": (linalg.matrix_exp, scipy.linalg.expm, SQUARE),
    "powers": (*same(lambda m, x: [m.matrix_power(x, n) for n in (-2, 0, 1, 5, 6)]), (2, 2)),
    "multi_dot": (*same(lambda m, *xs: m.multi_dot(xs)), (2, 5), (5, 1), (1, 4), (4,)),
    "cond": (*same(lambda m, x: [m.cond(x, p) for p in (None, -2, 1, "fro", "nuc")]), SQUARE),
    "householder": (
        linalg.householder_product,
        lambda x, tau: each(reflections)(x, tau)[..., :2],
        TALL,
        (2, 2),
    ),
    "ormqr": (
        lambda x, tau, y: [
            linalg.ormqr(x, tau, y, left, turn) for left in (True, False) for turn in (False, True)
        ],
        lambda x, tau, y: [(q := reflections(x, tau)) @ y, H(q) @ y, y @ q, y @ H(q)],
        (3, 2),
        (2,),
        (3, 3),
    ),
    "spectral norms": (
        lambda x: [linalg.norm(x, p, [2, 0], True) for p in (2, -2, "nuc")],
        lambda x: [np.linalg.norm(x, p, (2, 0), True) for p in (2, -2, "nuc")],
        SQUARE,
    ),
    "cov": (
        lambda x: linalg.cov(x, False, True, to_tensor([1, 3, 2]), to_tensor([0.5, 1, 2])),
        lambda x: np.cov(x, None, False, False, 1, [1, 3, 2], [0.5, 1, 2]),
        (3, 2),
    ),
    "corrcoef": (lambda x: linalg.corrcoef(x)[0, 1:], lambda x: np.corrcoef(x)[0, 1:], (3, 5)),
    "cross": (linalg.cross, lambda x, y: np.cross(x, y, axis=1), (2, 3, 3), (1, 3, 3)),
    "vecdot": (*same(lambda m, x, y: m.vecdot(x, y, axis=-2)), SQUARE, (3, 3)),
}
for label, shape in {"square": SQUARE, "tall": TALL, "wide": WIDE}.items():
    CASES |= {
        f"lu {label}": (lambda x: linalg.lu_unpack(*linalg.lu(x)), numpy_lu, shape),
        f"qr {label}": (*same(lambda m, x: m.qr(x)), shape),
        f"svd {label}": (*same(rebuilt_svd), shape),
        f"svdvals {label}": (*same(lambda m, x: m.svdvals(x)), shape),
        f"pinv {label}": (*same(lambda m, x: m.pinv(x)), shape),
    }


@pytest.mark.parametrize("kind", ["real", "complex"])
@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives(name, kind):
    function, reference, *shapes = CASES[name]
    arrays = [sample(shape, kind, seed) for seed, shape in enumerate(shapes)]
    check_values(function(*map(to_tensor, arrays)), reference(*arrays))
    check_derivatives(function, *arrays)


UNARY = "cholesky det eig eigh eigvals eigvalsh inv lu matrix_exp matrix_rank pinv qr slogdet svd"


@pytest.mark.parametrize("shape", [(3, 3), (0, 3, 3), (2, 0, 0)])
@pytest.mark.parametrize("name", UNARY.split())
def test_single_precision_and_empty_stacks(name, shape):
    x = to_tensor(gram(sample(shape, "real")), "float32", stop_gradient=False)
    results = getattr(linalg, name)(x)
    first = results[0] if isinstance(results, tuple) else results
    assert first.dtype in (paddle.float32, paddle.complex64, paddle.int64)
    if not first.stop_gradient:
        (grad,) = paddle.grad(first.real().sum(), x)
        assert (grad.shape, grad.dtype) == (x.shape, x.dtype)


def test_the_determinant_of_a_singular_matrix_has_a_gradient():
    check_derivatives(linalg.det, np.array([[[1.0, 2], [2, 4]], [[1, 2], [3, 4]]]), order=1)
    check_derivatives(linalg.det, np.array([[1j, 2], [2j, 4]]), order=1)


@pytest.mark.parametrize("kind", ["real", "complex"])
@pytest.mark.parametrize("shape", [(3, 3), (3, 5), (5, 3)])
def test_the_gradient_of_a_pseudoinverse_that_drops_singular_values(shape, kind):
    x = sample(shape, kind)
    assert np.linalg.cond(x) > 2
    check_derivatives(lambda x: linalg.pinv(x, 0.5), x, order=1)


def test_repeated_values_do_not_spoil_gradients_that_ignore_the_vectors():
    x = paddle.eye(3).requires_grad_()
    (linalg.svd(x)[1].sum() + linalg.eigh(x)[0].sum()).backward()
    check_values(x.grad, 2 * np.eye(3))


def test_rank_tolerances():
    x = paddle.diag(to_tensor([10.0, -1.0, 0.1, 1e-9]))
    options = [{}, {"tol": 0.5}, {"rtol": 0.5}, {"atol": 1e-12}, {"atol": 0.0, "hermitian": True}]
    assert [int(linalg.matrix_rank(x, **each)) for each in options] == [3, 2, 1, 4, 3]
    assert linalg.matrix_rank(paddle.stack([x, x]), to_tensor([0.5, 5])).tolist() == [2, 1]


def test_low_rank_sketches_recover_a_low_rank_matrix():
    paddle.seed(0)
    x = sample((9, 2), "real") @ sample((2, 7), "real", 1)
    for function, target in [(linalg.svd_lowrank, x), (linalg.pca_lowrank, x - x.mean(0))]:
        u, s, v = function(to_tensor(x), 3)
        check_values(u * s @ v.T, target)


ONES = paddle.ones([2, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linalg.inv(ONES), "inverse: a matrix is singular"),
        (lambda: linalg.solve(ONES, ONES), "solve: a matrix is singular"),
        (lambda: linalg.solve(ONES, paddle.ones([3, 1])), "same number of rows"),
        (lambda: linalg.cholesky(-ONES), "not positive definite"),
        (lambda: linalg.det(ONES[:1]), "expected square matrices"),
        (lambda: linalg.svd(ONES.int()), "must be float or complex"),
        (lambda: linalg.qr(ONES, "thin"), "mode must be"),
        (lambda: linalg.eigh(ONES, "X"), "UPLO must be"),
        (lambda: linalg.lu_unpack(ONES, to_tensor([3, 1])), "pivot 3 is out of range"),
        (lambda: linalg.lstsq(ONES, ONES, driver="qr"), "driver must be"),
        (lambda: linalg.multi_dot([ONES]), "at least two"),
        (lambda: linalg.cov(ONES, fweights=to_tensor([0.5, 1])), "whole numbers"),
        (lambda: linalg.cross(ONES, ONES), "size 3"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("shape", [(70, 70), (2, 80, 70)])
def test_large_matrices(shape):
    x = sample(shape, "real")
    for mode in ("reduced", "complete"):
        check_values(linalg.qr(to_tensor(x), mode), np.linalg.qr(x, mode))
    check_values(linalg.inv(to_tensor(x[..., :70, :])), np.linalg.inv(x[..., :70, :]))
    with pytest.raises(ValueError, match="singular"):
        linalg.inv(paddle.zeros([70, 70]))


def test_svd_needs_an_out_for_each_result():
    with pytest.raises(ValueError, match="3 tensors"):
        linalg.svd(ONES, out=(ONES.clone(), ONES.clone()))


@pytest.mark.parametrize(
    "name", ["cholesky", "cholesky_inverse", "det", "eig", "eigh", "inv", "matrix_exp", "slogdet"]
)
@pytest.mark.parametrize("shape", [(2, 3), (3, 2), (3,)])
def test_a_function_of_square_matrices_refuses_others(name, shape):
    with pytest.raises(ValueError, match="matri"):
        getattr(linalg, name)(to_tensor(sample(shape, "real")))


@pytest.mark.parametrize(
    "solve", [linalg.solve, linalg.triangular_solve, lambda a, b: linalg.cholesky_solve(b, a)]
)
@pytest.mark.parametrize("shape", [(2, 3), (3, 2)])
def test_a_system_must_be_square(solve, shape):
    with pytest.raises(ValueError, match=r"solve: .*square"):
        solve(to_tensor(sample(shape, "real")), to_tensor(sample((shape[0], 1), "real")))
