"""Image data sets."""

from .cifar import *
from .flowers import *
from .folder import *
from .mnist import *
from .voc2012 import *
