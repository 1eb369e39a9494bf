"""Where the time goes: by kernel and by layer, in eager and in compiled code."""

from ._profiler import *
from ._settings import *
