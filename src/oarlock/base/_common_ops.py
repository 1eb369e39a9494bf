"""`paddle.common_ops_import`: what code that is modelled on Paddle's own functions imports."""

# ruff: noqa: F401, F403

from ..framework import ParamAttr, in_dynamic_mode
from ..framework._queries import *
from . import core
from .data_feeder import check_dtype, check_type, check_variable_and_dtype, convert_dtype
from .framework import Variable
