"""Names from the kinds of parallelism that are not built."""

import functools

from ..utils import _unsupported

ADVICE = "Use paddle.DataParallel, sharding or tensor parallelism."

refusals = functools.partial(_unsupported.refusals, advice=ADVICE)
