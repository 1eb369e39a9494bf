"""Every tensor function that `paddle` and `paddle.tensor` share."""

# ruff: noqa: F401, F403

from .arithmetic import *
from .broadcasting import *
from .constructors import *
from .conversion import *
from .creation import *
from .distances import *
from .gathering import *
from .indexing import *
from .inserting import *
from .joining import *
from .linalg import *
from .logic import *
from .matrices.factors import cholesky
from .matrices.solving import inverse
from .matrices.spectra import eigvalsh
from .members import *
from .patterns import *
from .permuting import *
from .printing import *
from .products import *
from .quantiles import *
from .reductions import *
from .reshaping import *
from .sampling import *
from .scans import *
from .scattering import *
from .search import *
from .special import *
from .statistics import *
from .strides import *
from .variates import *
