"""What is left of Paddle's old data set readers. The data sets are in `paddle.vision.datasets`."""

from . import common as common
