"""Complex numbers, Fourier transforms and random numbers."""

from __future__ import annotations

from .. import fft, signal
from .._core.tensor import Tensor
from .._ops import public as ops
from ..nn import functional as F
from .table import Effect, define_all, implements, ints, number, take, were_named


@implements("fft_c2c")
def _complex_to_complex(x: Tensor, *, axes: list[int], normalization: str, forward: bool) -> Tensor:
    return (fft.fftn if forward else fft.ifftn)(x, None, axes, normalization)


@implements("fft_r2c")
def _real_to_complex(
    x: Tensor, *, axes: list[int], normalization: str, forward: bool, onesided: bool
) -> Tensor:
    if not onesided:
        return _complex_to_complex(x, axes=axes, normalization=normalization, forward=forward)
    return (fft.rfftn if forward else fft.ihfftn)(x, None, axes, normalization)


@implements("fft_c2r")
def _complex_to_real(
    x: Tensor, *, axes: list[int], normalization: str, forward: bool, last_dim_size: int
) -> Tensor:
    sizes = [*(x.shape[axis] for axis in axes[:-1]), last_dim_size] if last_dim_size else None
    return (fft.hfftn if forward else fft.irfftn)(x, sizes, axes, normalization)


define_all(
    as_complex=lambda x: ops.as_complex(x.contiguous()),
    as_real=lambda x: ops.as_real(x),
    complex=lambda real, imag: ops.complex(real, imag),
    frame=lambda x, *, frame_length, hop_length, axis: signal.frame(
        x, frame_length, hop_length, axis
    ),
    overlap_add=lambda x, *, hop_length, axis: signal.overlap_add(x, hop_length, axis),
)
define_all(
    Effect.DRAWS,
    bernoulli=lambda x: ops.bernoulli(x),
    binomial=lambda count, chance: ops.binomial(count, chance),
    dirichlet=lambda x: F.normalize(ops.standard_gamma(x), 1, -1, 0),
    exponential_=lambda x, *, lam: ops.empty_like(x).exponential_(lam),
    gaussian_inplace=lambda x, *, mean, std: ops.randn(x.shape, x.dtype) * std + mean,
    gumbel_softmax=lambda x, *, temperature, hard, axis: F.gumbel_softmax(
        x, temperature, hard, axis
    ),
    gaussian=lambda shape, *, mean, std, dtype: ops.randn(ints(shape), dtype) * std + mean,
    multinomial=lambda x, count, *, replacement: ops.multinomial(x, ints(count)[0], replacement),
    poisson=lambda x: ops.poisson(x),
    randint=lambda shape, *, low, high, dtype: ops.randint(low, high, ints(shape), dtype),
    randperm=lambda *, n, dtype: ops.randperm(n, dtype),
    rrelu=lambda x, *, lower, upper, is_test: F.rrelu(x, lower, upper, not is_test),
    standard_gamma=lambda x: ops.standard_gamma(x),
    uniform=lambda shape, low, high, *, dtype: ops.uniform(
        ints(shape), dtype, number(low), number(high)
    ),
)
were_named(gaussian="gaussian_random", uniform="uniform_random")


@implements("uniform_inplace", effect=Effect.DRAWS)
def _uniform_like(
    x: Tensor, *, min: float, max: float, diag_num: int, diag_step: int, diag_val: float
) -> Tensor:
    if diag_num:
        raise NotImplementedError("Oarlock's uniform_inplace sets no diagonal.")
    return ops.uniform(x.shape, x.dtype, min, max)


take(
    gaussian="shape mean std seed dtype place",
    gaussian_inplace="* seed",
    randint="low high shape dtype place",
    randperm="* place",
    uniform="shape dtype low high seed place",
    uniform_inplace="x min max seed diag_num diag_step diag_val",
)
