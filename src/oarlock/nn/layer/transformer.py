"""For programs that import from `paddle.nn.layer.transformer`."""

from typing import Any

from .. import *  # noqa: F403
from .._attention import additive_mask
from .._transformer import per_part

_convert_attention_mask = additive_mask


def _convert_param_attr_to_list(param_attr: Any, n: int) -> list[Any]:
    return per_part("_convert_param_attr_to_list", param_attr, n)
