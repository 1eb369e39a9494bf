"""Published data sets. Each reads the files that it is given, or those in Paddle's cache."""

from ._corpora import *
from ._roles import *
from ._tables import *
from ._translations import *
