"""Names from the kinds of parallelism that are not built."""

import functools

from ..utils import _unsupported

ONLY_DATA_PARALLEL = "Oarlock trains data-parallel only: use paddle.DataParallel."

refusals = functools.partial(_unsupported.refusals, advice=ONLY_DATA_PARALLEL)
