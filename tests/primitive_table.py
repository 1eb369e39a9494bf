"""One or more rows per primitive. A row makes operands of a size `n`, which may be 0."""

import functools
import importlib
import io
import pkgutil
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from harness import in_dtype
from PIL import Image
from scipy.special import gammaincinv

from oarlock._core import dtypes
from oarlock._core.devices import HOST
from oarlock._core.dtypes import int32
from oarlock._core.primitive import PRIMITIVES
from oarlock._core.tensor import wrap
from oarlock._ir.reference import REFERENCE
from oarlock._primitives import recurrent, roi
from oarlock._primitives.convolution import Geometry, conv, conv_input, conv_weight
from oarlock._primitives.linalg.notation import adjoint
from oarlock._primitives.movement import select, transpose
from oarlock._primitives.totals import square_term
from oarlock._primitives.windows import Taps

_package = importlib.import_module("oarlock._primitives")
for _module in pkgutil.walk_packages(_package.__path__, f"{_package.__name__}."):
    importlib.import_module(_module.name)  # They fill PRIMITIVES.


class Row(NamedTuple):
    name: str
    make: Callable  # (draw, n) -> operands, or (operands, settings)
    has_kernel: bool = True  # In float32.
    orders: int = 2  # Of derivative. The next one is refused.
    fixed: tuple[int, ...] = ()  # Floating operands that get no gradient.
    prepare: Callable | None = None  # Brings perturbed operands back into the primitive's domain.
    takes_repeats: bool = True  # Whether an operand may be one number throughout.

    @property
    def primitive(self):
        return PRIMITIVES[self.name]

    def build(self, n):
        made = self.make(Draw(n), n)
        return made if isinstance(made, tuple) else (made, {})


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def __call__(self, *shape):
        return np.asarray(self.rng.standard_normal(shape))

    def between(self, low, high, *shape):
        return np.asarray(self.rng.uniform(low, high, shape))

    def ints(self, low, high, *shape):
        return np.asarray(self.rng.integers(low, max(high, low + 1), shape))

    def complex(self, *shape):
        return np.asarray(self(*shape) + 1j * self(*shape))


def block(n):
    """A shape for elementwise work: 0-d when `n` is 1."""
    return () if n == 1 else (2, n, 3, n)


def rows(names, make, has_kernel=True):
    return [Row(name, make, has_kernel) for name in names.split()]


def unary(names, low=-3, high=3, has_kernel=True, **settings):
    return rows(names, lambda d, n: ([d.between(low, high, *block(n))], settings), has_kernel)


def binary(names, low=-3, high=3, has_kernel=True):
    return rows(
        names,
        lambda d, n: [d.between(low, high, *block(n)), d.between(low, high, *block(n)[2:])],
        has_kernel,
    )


def with_numbers(name, *numbers):
    return Row(name, lambda d, n: [d(*block(n)), *map(np.array, numbers)])


def along(names, has_kernel=True, **settings):
    return rows(names, lambda d, n: ([d.between(0.7, 1.3, 3, n, 5, 2)], settings), has_kernel)


def product(x, y, transpose_x=False, transpose_y=False, bias=False):
    def make(d, n):
        sizes = {"m": n, "k": n + 2, "n": 2 * n + 1, "b": 2, "1": 1}
        shapes = [x, y, *(["n"] if bias else [])]
        operands = [d(*(sizes[letter] for letter in shape)) for shape in shapes]
        return operands, {"transpose_x": transpose_x, "transpose_y": transpose_y}

    return Row("matmul", make)


def packed_product(bits, groups, tiled=True):
    def make(d, n):
        outputs, inputs = 4 * n + 4, 192
        weight = d.ints(-128, 128, outputs * bits // 8, inputs).astype("int8")
        operands = [d(n, inputs), weight, d.ints(1, 9, groups, outputs) / 256, d(outputs)]
        return operands, {"bits": bits, "tiled": tiled}

    return Row("packed_matmul", make, takes_repeats=False)


PLAIN = {"transpose_x": False, "transpose_y": False}
STEADY = {"geometry": Geometry((1,), ((0, 1),), (1,), 1)}


def levels(d, x, weight):
    return [d.ints(-128, 128, *x).astype("int16"), d.ints(-128, 128, *weight).astype(float)]


def convolutions(sizes, taps, stride, padding, dilation, groups=1, depthwise=False):
    def parts(d, n):
        count = max(n, 2) if depthwise else groups
        width, outputs = (1, count) if depthwise else (n + 1, groups * (n + 2))
        geometry = Geometry(stride, padding, dilation, count)
        x, weight = d(min(n, 2), count * width, *sizes), d(outputs, width, *taps)
        return x, weight, d(*geometry.result_shape(x.shape, weight.shape)), geometry

    def forward(d, n):
        x, weight, _, geometry = parts(d, n)
        return [x, weight, d(len(weight))], {"geometry": geometry}

    def transposed(d, n):
        x, weight, y, geometry = parts(d, n)
        return [y, weight], {"shape": x.shape, "geometry": geometry}

    def weight_grad(d, n):
        x, weight, y, geometry = parts(d, n)
        return [x, y], {"shape": weight.shape, "geometry": geometry}

    return [
        Row("conv", forward),
        Row("conv_transpose", transposed),
        Row("conv_weight_grad", weight_grad),
    ]


@functools.cache
def overlapping(size):
    """Windows of 3 with stride 2, the first cut short."""
    targets, taps = np.indices((size // 2, 3)).reshape(2, -1)
    sources = 2 * targets + taps - 1
    inside = sources >= 0
    return Taps(size, size // 2, lambda *_: (targets[inside], sources[inside], 0.2 + taps[inside]))


def pooling(name, *sizes):
    return Row(name, lambda d, n: ([d(2, n, *sizes)], {"taps": tuple(map(overlapping, sizes))}))


def run_reference(row, d, n):
    operands, settings = row.make(d, n)
    results = REFERENCE.run(row.primitive, operands, settings)
    return operands, settings, list(results) if isinstance(results, tuple) else [results]


def unpooling(row):
    def make(d, n):
        _, settings, (out, places) = run_reference(row, d, n)
        return [d(*out.shape), places], settings

    return Row("max_pool_grad", make)


def fused(row, differentiable=1, residuals=slice(1, None)):
    """The row, and one for its gradient primitive with true residuals."""

    def make(d, n):
        operands, settings, results = run_reference(row, d, n)
        grads = [d(*result.shape) for result in results[:differentiable]]
        return [*grads, *operands, *results[residuals]], {"arity": len(operands), **settings}

    return [row, Row(f"{row.name}_grad", make)]


def norm(axes, weight):
    def make(d, n):
        shape = (3, n, 2, 9)
        affine = [shape[axis] if axis in weight else 1 for axis in range(min(weight), 4)]
        return [d(*shape) + 2, d(*affine), d(*affine)], {"axes": axes, "epsilon": 1e-3}

    return fused(Row("normalize", make))


def paths(moves):
    return fused(Row("path_sums", lambda d, n: ([d(2, n), d(2, min(n, 4), moves, n)], {})))


def warps(*sizes, linear, channels=None):
    def make(d, n):
        # Halfway between quarters, so that rounding to 16 bits moves no point across an element.
        points = [d.ints(-8, 4 * size + 4, 2, n, 3) / 4 + 0.125 for size in sizes]
        return [d(2, *sizes, channels or n), *points], {"linear": linear}

    return fused(Row("warp", make), residuals=slice(0))


def attend(causal, mask=None):
    def make(d, n):
        operands = [d(2, 2, n, 5), d(2, 2, n + 3, 5), d(2, 2, n + 3, 18)]
        if mask:
            operands.append(d(n, n + 3) if mask == "full" else d(2, 1, n, 1))
            operands[-1][..., :1, :] = -np.inf
        return operands, {"scale": 0.4, "causal": causal}

    return fused(Row("attention", make), residuals=slice(0, 0))


def recurrence(name):
    cell = recurrent.CELLS[name]

    def make(d, n):
        width, total = n + 1, cell.gates * (n + 1)
        operands = [d(6, n, total), d(total, width) / width, d(total), d(6, n, 1) > -0.8]
        return operands + [d(n, width) for _ in range(cell.states)], {}

    return fused(Row(name, make), cell.states, slice(0, None))


def softmaxes(axis, logarithm):
    settings = {"axis": axis, "logarithm": logarithm}
    return [
        Row("softmax", lambda d, n: ([3 * d(2, n, 5)], settings)),
        Row("softmax_grad", lambda d, n: ([d(2, n, 5), d(2, n, 5)], settings)),
    ]


def scatters(add):
    return [
        Row("scatter", lambda d, n: ([d(4, n), d(2, 5, n), d.ints(-4, 4, 2, 5)], {"add": add})),
        Row(
            "scatter",
            lambda d, n: ([d(3, 4), d(n), d.ints(0, 3, 2, 1), d.ints(-4, 4, n)], {"add": add}),
        ),
    ]


def embedding_of(*regions):
    def make(d, n):
        whole = [(range(n), region) for region in regions]
        parts = [
            d(n, len(region), 3) if isinstance(region, range) else d(n, 3) for region in regions
        ]
        return parts, {"shape": (n, 6, 3), "regions": tuple(whole)}

    return Row("embed", make)


def ties(draw, *shape):
    values = draw.ints(-2, 3, *shape).astype(float)
    return np.where(values == 2, np.nan, values)


def fourier(name, make, points=4):
    settings = {"s": (3, points), "axes": (1, 2), "norm": "backward" if points % 2 else "ortho"}
    return Row(name, lambda d, n: ([make(d, n)], settings), False)


def folds(how, include_self):
    settings = {"how": how, "axis": 0, "include_self": include_self}
    return Row(
        "scatter_fold",
        lambda d, n: ([d(4, 2), d(n, 2), d.ints(-4, 4, n, 1), np.arange(2)], settings),
    )


def matrices(d, n, height=3, width=3, complex=False):
    """Well conditioned, with singular values and eigenvalues that lie apart."""
    noise = (d.complex if complex else d)(min(n, 3), height, width)
    return 0.2 * noise + np.eye(height, width) * np.arange(2, 2 * width + 1, 2)


def on_matrices(names, height=3, width=3, complex=False, prepare=None, **settings):
    def make(d, n):
        return [matrices(d, n, height, width, complex)], settings

    return [Row(name, make, False, prepare=prepare, takes_repeats=False) for name in names.split()]


def hermitian(x):
    return [(x + adjoint(x)) / 2]


def system(name, complex=False, **settings):
    def make(d, n):
        return [matrices(d, n, complex=complex), (d.complex if complex else d)(3, 2)], settings

    return Row(name, make, False, takes_repeats=False)


def positive_pairs(name, settings=(), **more):
    return Row(
        name, lambda d, n: ([d.between(0.5, 3, n, 2) for _ in "xy"], dict(settings)), False, **more
    )


def boxes(d, *shape):
    corners = d.between(0, 3, *shape, 2)
    return np.concatenate([corners, corners + d.between(1, 4, *shape, 2)], -1)


def regions(d, n):
    """Up to three boxes, and how many belong to each of two images."""
    count = min(n, 3)
    return boxes(d, count), np.array([count // 2, count - count // 2])


def region_pools(weigh, options, planes=()):
    shape, settings = (2, 2, *planes, 5, 6), {"bins": (2, 3), "weigh": weigh, "options": options}
    makers = {
        "pool_regions": lambda d, n: ([d(*shape), *regions(d, n)], settings),
        "spread_regions": lambda d, n: (
            [d(min(n, 3), 2, 2, 3), *regions(d, n)],
            {"shape": shape, **settings},
        ),
    }
    return [
        Row(*each, weigh is roi.sampling, fixed=(1,), takes_repeats=False)
        for each in makers.items()
    ]


def jpeg(d, n):
    file = io.BytesIO()
    Image.fromarray(d.ints(0, 256, n + 1, 4, 3).astype("uint8")).save(file, "JPEG")
    return [np.frombuffer(file.getvalue(), np.uint8).copy()], {"mode": "unchanged"}


def at_the_median(shape, x):
    return [shape, wrap(gammaincinv(shape._array(), 0.5))]


TABLE = [
    *unary("negative abs sign exp expm1 erf tanh sigmoid relu silu copy"),
    *unary("hardswish", -5, 5),
    *unary("whole_power", exponent=3),
    *unary("gelu", approximate=False),
    *unary("gelu", approximate=True),
    *unary("sqrt rsqrt log log1p", 0.1, 9),
    *unary("erfinv", -0.9, 0.9),
    *unary("to_normal", 0.05, 0.95),
    *unary("cast", dtype=dtypes.float64),
    *unary("cast", dtype=dtypes.bool_),
    *unary("cast", dtype=dtypes.int32),
    *unary("round floor ceil trunc sin cos atan sinh cosh asinh"),
    *unary("tan asin acos atanh", -0.9, 0.9),
    *unary("acosh", 1.2, 4),
    *binary("add subtract multiply maximum minimum tanh_grad sigmoid_grad relu_grad"),
    *binary("equal not_equal less_than less_equal greater_than greater_equal"),
    *binary("divide", 0.5, 3),
    *binary("floor_divide remainder pow atan2", 0.5, 3),
    *binary("complex", 0.5, 3, False),
    *rows(
        "bitwise_and bitwise_or bitwise_xor add multiply maximum less_than",
        lambda d, n: [d.ints(-9, 9, *block(n)) for _ in "xy"],
    ),
    *rows(
        "bitwise_left_shift bitwise_right_shift",
        lambda d, n: [d.ints(0, 9, n), d.ints(0, 9, n)],
    ),
    Row("bitwise_not", lambda d, n: [d(n, 3) > 0]),
    *rows(
        "conj real imag abs exp sqrt log sin tanh sigmoid", lambda d, n: [d.complex(n, 2)], False
    ),
    *rows("multiply divide pow", lambda d, n: [d.complex(n, 2), d.complex(2)], False),
    Row("where", lambda d, n: [d(n, 1) > 0, d(2, n, n), d(n)]),
    Row("masked_scale", lambda d, n: [d(n, n), d(n) > 0, d()]),
    Row("multiply_add", lambda d, n: [d(2, n, 3, 4), d(n, 1, 1), d(n, 1, 1)]),
    with_numbers("leaky_relu", 0.1),
    with_numbers("elu", 0.7),
    with_numbers("softplus", 2.0, 1.5),
    with_numbers("clip", -0.5, 0.7),
    with_numbers("saturate", -0.5, 0.7),
    Row("assign", lambda d, n: [d(n, 3, n), d(3, 1)]),
    Row("reshape", lambda d, n: ([d(2, n, 6)], {"shape": (n * 4, 3)}), False),
    Row("transpose", lambda d, n: ([d(2, n, 3)], {"axes": (2, 0, 1)}), False),
    Row("slice", lambda d, n: ([d(2, 7, n)], {"region": (1, range(5, -1, -2))}), False),
    Row("broadcast", lambda d, n: ([d(n, 1)], {"shape": (2, n, 3)}), False),
    Row("diagonal", lambda d, n: [d(2, n, n)], False),
    Row(
        "windows", lambda d, n: ([d(7, n)], {"start": 2, "shape": (3, 3), "steps": (2, -1)}), False
    ),
    Row("reinterpret", lambda d, n: ([np.arange(8 * n).reshape(n, 8)], {"dtype": int32}), False),
    Row("transfer", lambda d, n: ([d(2, n)], {"to": HOST, "back": HOST}), False),
    Row("iota", lambda d, n: ([], {"size": n})),
    Row("concat", lambda d, n: ([d(2, n, 3), d(2, 1, 3), d(2, 2 * n, 3)], {"axis": 1})),
    embedding_of(range(2), 2, range(3, 6)),
    embedding_of(range(4), range(5, 0, -2)),
    *along("sum", axes=(1,)),
    *along("sum max min", axes=(0, 3)),
    *along("sum", axes=(0, 1, 2, 3)),
    *along("sum", axes=()),
    *along("prod", axes=(0, 3)),
    Row("prod", lambda d, n: ([d(n, 2, 2)], {"axes": (1, 2)})),
    *along("cumsum cumprod argmax argmin", axis=2),
    *along("argsort", axis=1, descending=True),
    Row("first_equal", lambda draw, n: [draw.ints(-n, n, 3 * n) << 20]),
    Row("bounded", lambda d, n: ([d.ints(0, 5, n, 2)], {"size": 5, "name": "f", "what": "id"})),
    Row(
        "expect_zero",
        lambda d, n: ([np.zeros(n, np.int32)], {"error": ValueError, "message": "never"}),
    ),
    Row("nonzero", lambda d, n: [d(n, 3) > 0], False),
    Row("gather", lambda d, n: [d(5, n, 2), d.ints(-5, 5, 3, n)]),
    Row("gather", lambda d, n: [d(5, 4, 2), d.ints(-5, 5, n, 1), d.ints(0, 4, 3)]),
    Row(
        "embedding", lambda d, n: ([d(5, n), d.ints(0, 5, n, 4).astype("int32")], {"sparse": False})
    ),
    Row(
        "edge_sum",
        lambda d, n: (
            [d(5, 4 * n), d(3 * n), d.ints(0, 5, 3 * n).astype("int32"), d.ints(0, 7, 3 * n)],
            {"count": 7},
        ),
    ),
    *(
        Row(
            "edge_best",
            lambda d, n, largest=largest: (
                [d(5, 4 * n), d.ints(0, 5, 3 * n), d.ints(0, 7, 3 * n).astype("int32")],
                {"count": 7, "largest": largest},
            ),
        )
        for largest in (False, True)
    ),
    Row("edge_dots", lambda d, n: [d(5, n), d(4, n), d.ints(0, 5, 2 * n), d.ints(0, 4, 2 * n)]),
    *scatters(add=True),
    *scatters(add=False),
    product("mk", "kn", bias=True),
    Row("to_levels", lambda d, n: [d.between(-200, 200, *block(n))], orders=0),
    Row("level_matmul", lambda d, n: (levels(d, (n, 6), (6, 5)), PLAIN), False, orders=0),
    Row("level_conv", lambda d, n: (levels(d, (n, 2, 4), (3, 2, 2)), STEADY), False, orders=0),
    packed_product(bits=8, groups=1),
    packed_product(bits=4, groups=3),
    packed_product(bits=8, groups=1, tiled=False),
    product("km", "kn", transpose_x=True),
    product("bmk", "nk", transpose_y=True, bias=True),
    product("b1km", "bnk", transpose_x=True, transpose_y=True),
    Row(
        "matmul",
        lambda d, n: (
            [d.complex(n, 3), d.complex(3, 2)],
            {"transpose_x": False, "transpose_y": False},
        ),
        False,
    ),
    *convolutions((6, 5), (3, 3), (1, 1), ((1, 1), (1, 1)), (1, 1)),
    *convolutions((7, 8), (2, 3), (3, 2), ((0, 2), (1, 0)), (1, 2), groups=2),
    *convolutions((9,), (3,), (2,), ((1, 1),), (1,), depthwise=True),
    *convolutions(
        (3, 5, 4), (2, 3, 1), (1, 2, 1), ((0, 0), (2, 1), (0, 1)), (1, 2, 1), depthwise=True
    ),
    *(
        pooling(name, *sizes)
        for name in ("resample", "max_pool")
        for sizes in [(6, 8), (4,), (2, 4, 4)]
    ),
    unpooling(pooling("max_pool", 6, 8)),
    *softmaxes(1, logarithm=False),
    *softmaxes(1, logarithm=True),
    *fused(
        Row("cross_entropy", lambda d, n: ([3 * d(n, n + 3), d.ints(0, 3, n)], {"ignore_index": 1}))
    ),
    *norm(axes=(0, 2, 3), weight=(1,)),
    *norm(axes=(2, 3), weight=(2, 3)),
    *norm(axes=(2, 3), weight=(1, 2)),
    *norm(axes=(2, 3), weight=(1,)),
    *paths(moves=2),
    *paths(moves=3),
    *warps(4, 5, linear=True),
    *warps(4, 5, linear=False),
    *warps(4, 5, linear=True, channels=3),
    *warps(2, 3, 2, linear=True),
    *attend(causal=True),
    *attend(causal=False, mask="full"),
    *attend(causal=True, mask="rows"),
    *(row for name in recurrent.CELLS for row in recurrence(name)),
    *(
        Row(
            "uniform",
            lambda d, n, dtype=dtype: (
                [d.ints(-(2**62), 2**62, 2)],
                {"shape": (n, 131), "dtype": dtype},
            ),
        )
        for dtype in (dtypes.float32, dtypes.float64)
    ),
    Row(
        "variate",
        lambda d, n: (
            [d.ints(0, 2**62, 2), d.between(1, 9, n, 2)],
            {"family": "poisson", "dtype": dtypes.int64},
        ),
        False,
    ),
    positive_pairs("gamma_drift", orders=0),
    positive_pairs("gamma_following", orders=1, fixed=(1,), prepare=at_the_median),
    *unary("lgamma signbit frexp", 0.1, 9, False),
    *unary("polygamma", 0.5, 9, False, n=0),
    *unary("bessel_i", has_kernel=False, order=1, scaled=False),
    *unary("bessel_i", has_kernel=False, order=0, scaled=True),
    *unary("sinc", has_kernel=False, order=0),
    positive_pairs("gammainc", {"upper": True}, fixed=(0,)),
    positive_pairs("gammainc", {"upper": False}, orders=1),
    positive_pairs("gammainc_slope", fixed=(0,)),
    *binary("nextafter", has_kernel=False),
    *rows("gcd lcm", lambda d, n: [d.ints(-9, 9, n, 5), d.ints(-9, 99, 5)], False),
    Row("ensure_all", lambda d, n: ([d(n, 2) < 9], {"error": ValueError, "message": "no"})),
    *along("logcumsumexp", False, axis=2),
    *(
        Row(name, lambda d, n, more=more: ([ties(d, n, 7)], {"axis": 1, **more}), has_kernel)
        for up in (False, True)
        for name, more, has_kernel in [
            ("sort", {"descending": up}, True),
            ("topk", {"descending": up, "k": 3}, True),
            ("running_extreme", {"largest": up}, False),
        ]
    ),
    Row("mode", lambda d, n: [d.ints(0, 3, n, 9)], False),
    Row("bincount", lambda d, n: ([d.ints(0, 5, n)], {"minlength": 0}), False),
    Row("bincount", lambda d, n: ([d.ints(0, 5, n), d(n)], {"minlength": 3}), False),
    folds("mul", False),
    folds("mul", True),
    folds("amax", True),
    folds("amin", False),
    *(fourier(name, lambda d, n: d.complex(n, 3, 4)) for name in ("fftn", "ifftn")),
    *(fourier("rfftn", lambda d, n, size=size: d(n, 3, size), size) for size in (4, 5)),
    *(fourier("irfftn", lambda d, n: d.complex(n, 3, 3), size) for size in (4, 5)),
    system("triangular_solve", upper=True, unit=False),
    system("triangular_solve", complex=True, upper=False, unit=True),
    system("solve", caller="solve"),
    system("solve", complex=True, caller=None),
    *on_matrices("det slogdet cofactors matrix_exp eig svdvals"),
    *on_matrices("det slogdet cofactors matrix_exp svdvals lu", complex=True),
    *on_matrices("cholesky", prepare=hermitian),
    *on_matrices("cholesky", complex=True, prepare=hermitian),
    *on_matrices("eigh eigvalsh", prepare=hermitian, UPLO="L"),
    *on_matrices("eigvalsh", complex=True, prepare=hermitian, UPLO="U"),
    *on_matrices("pinv", prepare=hermitian, rcond=1e-6, hermitian=True),
    *on_matrices("qr", complex=True, mode="complete"),
    *(
        row
        for sizes in [(3, 2), (2, 3)]
        for name, settings in [
            ("lu", {}),
            ("qr", {"mode": "reduced"}),
            ("svd", {"full_matrices": False}),
            ("pinv", {"rcond": 1e-6, "hermitian": False}),
        ]
        for row in on_matrices(name, *sizes, **settings)
    ),
    Row("lu_order", lambda d, n: ([d.ints(1, 5, n, 3)], {"size": 4}), False),
    *region_pools(roi.sampling, (0.9, -1, True)),
    *region_pools(roi.sampling, (1.7, 2, False)),
    *region_pools(roi.averaging, (1.0,), planes=(2, 3)),
    Row(
        "region_peaks",
        lambda d, n: ([d(2, 2, 5, 6), *regions(d, n)], {"bins": (2, 3), "scale": 0.9}),
        False,
    ),
    Row(
        "nms",
        lambda d, n: (
            [boxes(d, n), d(n), d.ints(0, 2, n)],
            {"threshold": 0.3, "categories": (0, 1), "limit": -1},
        ),
        False,
    ),
    Row(
        "matrix_nms",
        lambda d, n: (
            [boxes(d, 2, n), d.between(0, 1, 2, 3, n)],
            {"thresholds": (0.1, 0.1), "limits": (5, 4), "background": 0, "pixel": 0, "sigma": 2},
        ),
        False,
    ),
    Row(
        "multiclass_nms",
        lambda d, n: (
            [boxes(d, 2, n), d.between(0, 1, 2, 3, n), np.full(2, n)],
            {"least": 0.1, "limits": (5, 4), "background": 0, "threshold": 0.3},
        ),
        False,
    ),
    Row(
        "generate_proposals",
        lambda d, n: (
            [d(2, n), d(2, n, 4) / 4, np.full((2, 2), 6.0), boxes(d, n)],
            {"limits": (9, 4), "threshold": 0.5, "least": 1.0, "eta": 1.0, "pixel": 0},
        ),
        False,
    ),
    Row("decode_jpeg", jpeg, False),
    Row(
        "put",
        lambda d, n: (
            [d(n, 4), d(2, n)],
            {"looks": ((transpose, (("axes", (1, 0)),)), (select, (("region", (range(1, 3),)),)))},
        ),
        False,
    ),
    Row(
        "window",
        lambda d, n: ([d(3, 7, n + 1), np.array([2, 1])], {"region": (0, range(4, -1, -2))}),
        False,
    ),
    Row("square_term", lambda d, n: ([d(3, n)], {})),
    Row("zero_term", lambda d, n: ([d(3, n)], {})),
    Row("total", lambda d, n: ([d(3, n), d(n + 2), d()], {"term": square_term})),
    Row(
        "put_window",
        lambda d, n: (
            [d(3, 7, n), d(3, n), np.array([2, 1])],
            {"region": (0, range(4, -1, -2))},
        ),
        False,
    ),
]
IDS = [f"{row.name}-{number}" for number, row in enumerate(TABLE)]


def winograd_calls(batch, inputs, outputs, sizes, padding, dtype="float32"):
    geometry, rng = Geometry((1, 1), padding, (1, 1), 1), np.random.default_rng(0)
    shapes = [(batch, inputs, *sizes), (outputs, inputs, 3, 3), (outputs,)]
    shapes.append(geometry.result_shape(*shapes[:2]))
    x, weight, bias, y = (in_dtype(rng.standard_normal(shape), dtype) for shape in shapes)
    return [
        (conv, [x, weight, bias], {"geometry": geometry}),
        (conv_input, [y, weight], {"geometry": geometry, "shape": x.shape}),
        (conv_weight, [x, y], {"geometry": geometry, "shape": weight.shape}),
    ]
