"""Callbacks, which `Model` calls at each stage of its loops."""

# ruff: noqa: F403

from ._callback import *
from ._progress import *
from ._steering import *
from ._trackers import *
