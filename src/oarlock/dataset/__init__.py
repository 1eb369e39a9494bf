"""What is left of Paddle's old readers. The data sets are in `vision`, `text` and `audio`."""

from . import common as common
