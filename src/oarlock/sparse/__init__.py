"""Sparse tensors, in coordinates (COO) or in compressed rows (CSR)."""

from ._creation import *
from ._elementwise import *
from ._products import *
from ._shaping import *
