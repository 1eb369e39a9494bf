"""The collectives, under the names of Paddle's own modules."""

from .._collectives import *
from .._objects import *
from . import group as group
from . import stream as stream
