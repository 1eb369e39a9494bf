"""What the layers above attach to Tensor, for type checkers and editors. Python never reads this.

A method is bound to the function that implements it, and so has its signature. Only members
without a function of their own are spelled out. `tests/test_typing.py` compares the two classes.
"""

import builtins
from typing import Any

from typing_extensions import Unpack

from .. import signal as _signal
from .._ops import arithmetic as _arithmetic
from .._ops import attributes as _attributes
from .._ops import broadcasting as _broadcasting
from .._ops import constructors as _constructors
from .._ops import conversion as _conversion
from .._ops import creation as _creation
from .._ops import distances as _distances
from .._ops import dlpack as _dlpack
from .._ops import gathering as _gathering
from .._ops import indexing as _indexing
from .._ops import inserting as _inserting
from .._ops import joining as _joining
from .._ops import linalg as _linalg
from .._ops import logic as _logic
from .._ops import members as _members
from .._ops import norms as _norms
from .._ops import patterns as _patterns
from .._ops import permuting as _permuting
from .._ops import products as _products
from .._ops import quantiles as _quantiles
from .._ops import reductions as _reductions
from .._ops import reshaping as _reshaping
from .._ops import sampling as _sampling
from .._ops import scans as _scans
from .._ops import scattering as _scattering
from .._ops import search as _search
from .._ops import special as _special
from .._ops import statistics as _statistics
from .._ops import strides as _strides
from .._ops import variates as _variates
from .._ops.hints import Axes, ShapeLike, TensorLike
from .._ops.matrices import factors as _factors
from .._ops.matrices import powers as _powers
from .._ops.matrices import ranks as _ranks
from .._ops.matrices import solving as _solving
from .._ops.matrices import spectra as _spectra
from .._ops.places import Place
from .._ops.results import Options
from ..autograd import _gradients
from ..sparse import _tensor as _sparse
from ..tensor import compat_softmax as _compat_softmax
from .dtypes import DTypeLike
from .tensor import Tensor

class Attached:
    name: str
    num_shard: None
    persistable: builtins.bool
    requires_grad: builtins.bool
    data: Tensor
    grad: Tensor | None
    layout: str
    placements: None
    process_mesh: None
    __array_priority__: builtins.int

    @property
    def T(self) -> Tensor: ...
    @property
    def mT(self) -> Tensor: ...
    @property
    def place(self) -> Place: ...
    @property
    def device(self) -> str: ...
    @property
    def is_cuda(self) -> builtins.bool: ...
    @property
    def is_leaf(self) -> builtins.bool: ...
    @property
    def size(self) -> _attributes._ElementCount: ...
    @property
    def itemsize(self) -> builtins.int: ...
    @property
    def offset(self) -> builtins.int: ...
    @property
    def strides(self) -> list[builtins.int]: ...
    @property
    def inplace_version(self) -> builtins.int: ...
    @property
    def grad_fn(self) -> _members.GradNode | None: ...
    @property
    def type(self) -> _members.VarType: ...
    @property
    def _place_str(self) -> str: ...
    def __init__(self, *args: Any, **kwargs: Any) -> None: ...
    def __setattr__(self, name: str, value: object) -> None: ...
    def __getitem__(self, index: object) -> Tensor: ...
    def __setitem__(self, index: object, value: object) -> None: ...
    def __bool__(self) -> builtins.bool: ...
    def __int__(self) -> builtins.int: ...
    def __float__(self) -> builtins.float: ...
    def __complex__(self) -> complex: ...
    def __neg__(self) -> Tensor: ...
    def __abs__(self) -> Tensor: ...
    def __invert__(self) -> Tensor: ...
    def __add__(self, other: TensorLike, /) -> Tensor: ...
    def __radd__(self, other: TensorLike, /) -> Tensor: ...
    def __sub__(self, other: TensorLike, /) -> Tensor: ...
    def __rsub__(self, other: TensorLike, /) -> Tensor: ...
    def __mul__(self, other: TensorLike, /) -> Tensor: ...
    def __rmul__(self, other: TensorLike, /) -> Tensor: ...
    def __truediv__(self, other: TensorLike, /) -> Tensor: ...
    def __rtruediv__(self, other: TensorLike, /) -> Tensor: ...
    def __floordiv__(self, other: TensorLike, /) -> Tensor: ...
    def __rfloordiv__(self, other: TensorLike, /) -> Tensor: ...
    def __mod__(self, other: TensorLike, /) -> Tensor: ...
    def __rmod__(self, other: TensorLike, /) -> Tensor: ...
    def __pow__(self, other: TensorLike, /) -> Tensor: ...
    def __rpow__(self, other: TensorLike, /) -> Tensor: ...
    def __matmul__(self, other: TensorLike, /) -> Tensor: ...
    def __rmatmul__(self, other: TensorLike, /) -> Tensor: ...
    def __lt__(self, other: TensorLike, /) -> Tensor: ...
    def __le__(self, other: TensorLike, /) -> Tensor: ...
    def __gt__(self, other: TensorLike, /) -> Tensor: ...
    def __ge__(self, other: TensorLike, /) -> Tensor: ...
    def __and__(self, other: TensorLike, /) -> Tensor: ...
    def __rand__(self, other: TensorLike, /) -> Tensor: ...
    def __or__(self, other: TensorLike, /) -> Tensor: ...
    def __ror__(self, other: TensorLike, /) -> Tensor: ...
    def __xor__(self, other: TensorLike, /) -> Tensor: ...
    def __rxor__(self, other: TensorLike, /) -> Tensor: ...
    def __lshift__(self, other: TensorLike, /) -> Tensor: ...
    def __rlshift__(self, other: TensorLike, /) -> Tensor: ...
    def __rshift__(self, other: TensorLike, /) -> Tensor: ...
    def __rrshift__(self, other: TensorLike, /) -> Tensor: ...
    def __eq__(self, other: object, /) -> Tensor: ...  # type: ignore[override]
    def __ne__(self, other: object, /) -> Tensor: ...  # type: ignore[override]
    def __hash__(self) -> builtins.int: ...
    def value(self) -> Tensor: ...
    def get_tensor(self) -> _members.DenseTensor: ...
    def is_dist(self) -> builtins.bool: ...
    def is_same_shape(self, y: Tensor) -> builtins.bool: ...
    def get_selected_rows(self) -> Any: ...
    def dense_dim(self) -> builtins.int: ...
    def _grad_ivar(self) -> Tensor | None: ...
    def _is_shared_buffer_with(self, other: Tensor) -> builtins.bool: ...
    def _md5sum(self) -> str: ...
    def _slice(self, begin: builtins.int, end: builtins.int) -> Tensor: ...

    bool = byte = char = short = int = long = uint8 = int8 = int16 = int32 = int64 = value
    half = float = double = bfloat16 = float16 = float32 = float64 = value
    cfloat = cdouble = complex64 = complex128 = value
    is_sparse = is_sparse_coo = is_sparse_csr = is_dist
    sparse_dim = _numel = dense_dim
    def new_zeros(
        self, *size: ShapeLike, dtype: DTypeLike | None = None, **options: Unpack[Options]
    ) -> Tensor: ...
    new_ones = new_empty = new_zeros

    __pos__ = _arithmetic.positive
    add = _arithmetic.add
    add_ = _arithmetic.add_
    add_n = _arithmetic.add_n
    clamp = _arithmetic.clamp
    clamp_ = _arithmetic.clamp_
    clip = _arithmetic.clip
    clip_ = _arithmetic.clip_
    div = _arithmetic.div
    div_ = _arithmetic.div_
    divide = _arithmetic.divide
    divide_ = _arithmetic.divide_
    increment = _arithmetic.increment
    lerp = _arithmetic.lerp
    lerp_ = _arithmetic.lerp_
    logit = _arithmetic.logit
    logit_ = _arithmetic.logit_
    nan_to_num = _arithmetic.nan_to_num
    nan_to_num_ = _arithmetic.nan_to_num_
    pow = _arithmetic.pow
    pow_ = _arithmetic.pow_
    round = _arithmetic.round
    round_ = _arithmetic.round_
    scale = _arithmetic.scale
    scale_ = _arithmetic.scale_
    stanh = _arithmetic.stanh
    sub = _arithmetic.sub
    sub_ = _arithmetic.sub_
    subtract = _arithmetic.subtract
    subtract_ = _arithmetic.subtract_

    __deepcopy__ = _attributes._deepcopy
    contiguous = _attributes.contiguous
    copy_ = _attributes.copy_
    data_ptr = _attributes.data_ptr
    dim = _attributes.dim
    element_size = _attributes.element_size
    get_strides = _attributes.stride
    is_complex = _attributes.is_complex
    is_contiguous = _attributes.is_contiguous
    is_empty = _attributes.is_empty
    is_floating_point = _attributes.is_floating_point
    is_integer = _attributes.is_integer
    is_tensor = _attributes.is_tensor
    ndimension = _attributes.dim
    numel = _attributes.numel
    stride = _attributes.stride

    broadcast_shape = _broadcasting.broadcast_shape
    broadcast_shapes = _broadcasting.broadcast_shapes
    broadcast_tensors = _broadcasting.broadcast_tensors
    broadcast_to = _broadcasting.broadcast_to
    expand = _broadcasting.expand
    expand_as = _broadcasting.expand_as
    repeat = _broadcasting.repeat
    tile = _broadcasting.tile

    create_tensor = _constructors.create_tensor

    __array__ = _conversion.__array__
    __index__ = _conversion._index
    __len__ = _conversion._length
    _to = _conversion.to
    astype = _conversion.astype
    cast = _conversion.cast
    cast_ = _conversion.cast_
    cpu = _conversion.cpu
    cuda = _conversion.cuda
    item = _conversion.item
    numpy = _conversion.numpy
    set_value = _conversion.set_value
    to = _conversion.to
    tolist = _conversion.tolist
    type_as = _conversion.type_as

    clone = _creation.clone
    diag = _creation.diag
    diagflat = _creation.diagflat
    fill_ = _creation.fill_
    new_full = _creation.new_full
    polar = _creation.polar
    tril = _creation.tril
    tril_ = _creation.tril_
    triu = _creation.triu
    triu_ = _creation.triu_
    zero_ = _creation.zero_

    cdist = _distances.cdist
    renorm = _distances.renorm
    renorm_ = _distances.renorm_

    __dlpack__ = _dlpack.__dlpack__
    __dlpack_device__ = _dlpack.__dlpack_device__

    gather = _gathering.gather
    gather_nd = _gathering.gather_nd
    index_sample = _gathering.index_sample
    index_select = _gathering.index_select
    masked_select = _gathering.masked_select
    multiplex = _gathering.multiplex
    narrow = _gathering.narrow
    repeat_interleave = _gathering.repeat_interleave
    slice = _gathering.slice
    strided_slice = _gathering.strided_slice
    take = _gathering.take
    take_along_axis = _gathering.take_along_axis
    take_along_dim = _gathering.take_along_dim

    __iter__ = _indexing._iterate

    diagonal_scatter = _inserting.diagonal_scatter
    fill_diagonal_ = _inserting.fill_diagonal_
    fill_diagonal_tensor = _inserting.fill_diagonal_tensor
    fill_diagonal_tensor_ = _inserting.fill_diagonal_tensor_
    select_scatter = _inserting.select_scatter
    slice_scatter = _inserting.slice_scatter

    chunk = _joining.chunk
    concat = _joining.concat
    dsplit = _joining.dsplit
    hsplit = _joining.hsplit
    split = _joining.split
    split_with_sizes = _joining.split_with_sizes
    stack = _joining.stack
    tensor_split = _joining.tensor_split
    unbind = _joining.unbind
    unstack = _joining.unstack
    vsplit = _joining.vsplit

    addmm = _linalg.addmm
    addmm_ = _linalg.addmm_
    baddbmm = _linalg.baddbmm
    baddbmm_ = _linalg.baddbmm_
    bmm = _linalg.bmm
    dot = _linalg.dot
    inner = _linalg.inner
    matmul = _linalg.matmul
    mm = _linalg.mm
    mv = _linalg.mv
    outer = _linalg.outer

    allclose = _logic.allclose
    bitwise_and = _logic.bitwise_and
    bitwise_and_ = _logic.bitwise_and_
    bitwise_invert = _logic.bitwise_invert
    bitwise_invert_ = _logic.bitwise_invert_
    bitwise_left_shift = _logic.bitwise_left_shift
    bitwise_left_shift_ = _logic.bitwise_left_shift_
    bitwise_not = _logic.bitwise_not
    bitwise_not_ = _logic.bitwise_not_
    bitwise_or = _logic.bitwise_or
    bitwise_or_ = _logic.bitwise_or_
    bitwise_right_shift = _logic.bitwise_right_shift
    bitwise_right_shift_ = _logic.bitwise_right_shift_
    bitwise_xor = _logic.bitwise_xor
    bitwise_xor_ = _logic.bitwise_xor_
    equal_all = _logic.equal_all
    isclose = _logic.isclose
    logical_and = _logic.logical_and
    logical_and_ = _logic.logical_and_
    logical_or = _logic.logical_or
    logical_or_ = _logic.logical_or_
    logical_xor = _logic.logical_xor
    logical_xor_ = _logic.logical_xor_

    cholesky = _factors.cholesky
    householder_product = _factors.householder_product
    lu = _factors.lu
    lu_unpack = _factors.lu_unpack
    ormqr = _factors.ormqr
    qr = _factors.qr

    matrix_power = _powers.matrix_power
    multi_dot = _powers.multi_dot

    lstsq = _ranks.lstsq
    pca_lowrank = _ranks.pca_lowrank
    pinv = _ranks.pinv
    svd_lowrank = _ranks.svd_lowrank

    cholesky_inverse = _solving.cholesky_inverse
    cholesky_solve = _solving.cholesky_solve
    inverse = _solving.inverse
    slogdet = _solving.slogdet
    solve = _solving.solve

    eig = _spectra.eig
    eigvals = _spectra.eigvals
    eigvalsh = _spectra.eigvalsh

    _clear = _members._clear_data
    _clear_data = _members._clear_data
    _clear_to_zero_allocation = _members._clear_data
    _copy_to = _members._copy_to
    set_tensor = _members.set_tensor
    _is_initialized = _members._is_initialized
    _share_buffer_to = _members._share_buffer_to
    _share_underline_tensor_to = _members._share_buffer_to
    apply = _members.apply
    apply_ = _members.apply_
    get_device = _members.get_device
    pin_memory = _members.pin_memory
    reconstruct_from_ = _members.reconstruct_from_

    cond = _norms.cond
    dist = _norms.dist
    norm = _norms.norm

    block_diag = _patterns.block_diag
    combinations = _patterns.combinations
    diag_embed = _patterns.diag_embed
    vander = _patterns.vander

    diagonal = _permuting.diagonal
    flip = _permuting.flip
    matrix_transpose = _permuting.matrix_transpose
    moveaxis = _permuting.moveaxis
    permute = _permuting.permute
    reverse = _permuting.reverse
    roll = _permuting.roll
    rot90 = _permuting.rot90
    swapaxes = _permuting.swapaxes
    swapdims = _permuting.swapdims
    t = _permuting.t
    t_ = _permuting.t_
    transpose = _permuting.transpose
    transpose_ = _permuting.transpose_
    unfold = _permuting.unfold

    cross = _products.cross
    kron = _products.kron
    tensordot = _products.tensordot
    trace = _products.trace

    median = _quantiles.median
    mode = _quantiles.mode
    nanmedian = _quantiles.nanmedian
    nanquantile = _quantiles.nanquantile
    quantile = _quantiles.quantile

    cumprod = _reductions.cumprod
    cumprod_ = _reductions.cumprod_
    cumsum = _reductions.cumsum
    cumsum_ = _reductions.cumsum_
    mean = _reductions.mean
    nansum = _reductions.nansum
    prod = _reductions.prod
    reduce_as = _reductions.reduce_as
    std = _reductions.std
    sum = _reductions.sum
    var = _reductions.var

    atleast_1d = _reshaping.atleast_1d
    atleast_2d = _reshaping.atleast_2d
    atleast_3d = _reshaping.atleast_3d
    flatten = _reshaping.flatten
    flatten_ = _reshaping.flatten_
    rank = _reshaping.rank
    ravel = _reshaping.ravel
    reshape = _reshaping.reshape
    reshape_ = _reshaping.reshape_
    squeeze = _reshaping.squeeze
    squeeze_ = _reshaping.squeeze_
    unflatten = _reshaping.unflatten
    unsqueeze = _reshaping.unsqueeze
    unsqueeze_ = _reshaping.unsqueeze_
    view = _reshaping.view
    view_as = _reshaping.view_as

    bernoulli_ = _sampling.bernoulli_
    exponential_ = _sampling.exponential_
    multinomial = _sampling.multinomial
    normal_ = _sampling.normal_
    uniform_ = _sampling.uniform_

    cummax = _scans.cummax
    cummin = _scans.cummin
    cumulative_trapezoid = _scans.cumulative_trapezoid
    diff = _scans.diff
    logcumsumexp = _scans.logcumsumexp
    trapezoid = _scans.trapezoid

    index_add = _scattering.index_add
    index_add_ = _scattering.index_add_
    index_fill = _scattering.index_fill
    index_fill_ = _scattering.index_fill_
    index_put = _scattering.index_put
    index_put_ = _scattering.index_put_
    masked_scatter = _scattering.masked_scatter
    masked_scatter_ = _scattering.masked_scatter_
    put_along_axis = _scattering.put_along_axis
    put_along_axis_ = _scattering.put_along_axis_
    scatter = _scattering.scatter
    scatter_ = _scattering.scatter_
    scatter_add = _scattering.scatter_add
    scatter_add_ = _scattering.scatter_add_
    scatter_nd = _scattering.scatter_nd
    scatter_nd_add = _scattering.scatter_nd_add
    scatter_reduce = _scattering.scatter_reduce

    argmax = _search.argmax
    argmin = _search.argmin
    argsort = _search.argsort
    argwhere = _search.argwhere
    bucketize = _search.bucketize
    isin = _search.isin
    kthvalue = _search.kthvalue
    masked_fill = _search.masked_fill
    masked_fill_ = _search.masked_fill_
    msort = _search.msort
    nonzero = _search.nonzero
    shard_index = _search.shard_index
    sort = _search.sort
    topk = _search.topk
    unique = _search.unique
    unique_consecutive = _search.unique_consecutive
    where = _search.where
    where_ = _search.where_

    frexp = _special.frexp
    ldexp = _special.ldexp
    ldexp_ = _special.ldexp_
    multigammaln = _special.multigammaln
    multigammaln_ = _special.multigammaln_
    polygamma = _special.polygamma
    polygamma_ = _special.polygamma_

    coalesce = _sparse.coalesce
    cols = _sparse.cols
    crows = _sparse.crows
    indices = _sparse.indices
    is_coalesced = _sparse.is_coalesced
    nnz = _sparse.nnz
    to_dense = _sparse.to_dense
    to_sparse_coo = _sparse.to_sparse_coo
    to_sparse_csr = _sparse.to_sparse_csr
    values = _sparse.values

    bincount = _statistics.bincount
    corrcoef = _statistics.corrcoef
    cov = _statistics.cov
    histogram = _statistics.histogram
    histogram_bin_edges = _statistics.histogram_bin_edges
    histogramdd = _statistics.histogramdd

    as_complex = _strides.as_complex
    as_real = _strides.as_real
    as_strided = _strides.as_strided
    resize_ = _strides.resize_
    set_ = _strides.set_
    view_as_complex = _strides.view_as_complex
    view_as_real = _strides.view_as_real

    cauchy_ = _variates.cauchy_
    geometric_ = _variates.geometric_
    log_normal_ = _variates.log_normal_
    random_ = _variates.random_
    top_p_sampling = _variates.top_p_sampling

    backward = _gradients._tensor_backward
    clear_grad = _gradients.clear_gradient
    clear_gradient = _gradients.clear_gradient
    detach = _gradients.detach
    detach_ = _gradients.detach_
    gradient = _gradients.gradient
    is_dense = _gradients.is_dense
    is_selected_rows = _gradients.is_selected_rows
    register_hook = _gradients.register_hook
    requires_grad_ = _gradients.requires_grad_
    retain_grads = _gradients.retain_grads
    rows = _gradients.rows

    istft = _signal.istft
    stft = _signal.stft

    softmax = _compat_softmax.softmax

    # The families of `_ops/families.py`, whose functions no checker would bind to the tensor.
    def exp(self, name: str | None = None, *, out: Tensor | None = None) -> Tensor: ...

    abs = abs_ = acos = acos_ = acosh = acosh_ = angle = asin = asin_ = asinh = asinh_ = atan = exp
    atan_ = atanh = atanh_ = ceil = ceil_ = conj = cos = cos_ = cosh = cosh_ = deg2rad = exp
    digamma = digamma_ = erf = erf_ = erfinv = erfinv_ = exp_ = expm1 = expm1_ = floor = exp
    floor_ = frac = frac_ = gammaln = gammaln_ = i0 = i0_ = i0e = i1 = i1e = imag = isfinite = exp
    isinf = isnan = isneginf = isposinf = isreal = lgamma = lgamma_ = log = log10 = log10_ = exp
    log1p = log1p_ = log2 = log2_ = log_ = logical_not = logical_not_ = neg = neg_ = negative = exp
    rad2deg = real = reciprocal = reciprocal_ = rsqrt = rsqrt_ = sgn = sigmoid = sigmoid_ = exp
    sign = signbit = sin = sin_ = sinc = sinc_ = sinh = sinh_ = sqrt = sqrt_ = square = exp
    square_ = tan = tan_ = tanh = tanh_ = trunc = trunc_ = exp
    def multiply(
        self, y: TensorLike, name: str | None = None, *, out: Tensor | None = None
    ) -> Tensor: ...

    atan2 = copysign = copysign_ = eq = equal = equal_ = floor_divide = floor_divide_ = multiply
    floor_mod = floor_mod_ = fmax = fmin = gammainc = gammainc_ = gammaincc = gammaincc_ = multiply
    gcd = gcd_ = ge = greater = greater_equal = greater_equal_ = greater_than = multiply
    greater_than_ = gt = heaviside = hypot = hypot_ = lcm = lcm_ = le = less = less_ = multiply
    less_equal = less_equal_ = less_than = less_than_ = logaddexp = lt = maximum = multiply
    minimum = mod = mod_ = mul = mul_ = multiply_ = ne = nextafter = not_equal = multiply
    not_equal_ = remainder = remainder_ = true_divide = multiply
    def max(
        self,
        axis: Axes | None = None,
        keepdim: builtins.bool = False,
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor: ...

    all = amax = amin = any = count_nonzero = logsumexp = min = nanmean = max
