"""Probability distributions, transforms between them, and their divergences."""

from . import constraint, transform, variable
from ._base import Distribution, ExponentialFamily, kl_divergence, register_kl
from ._continuous import Cauchy, ContinuousBernoulli, Exponential, Gumbel, Laplace, Normal, Uniform
from ._derived import Independent, LogNormal, TransformedDistribution
from ._discrete import Bernoulli, Binomial, Categorical, Geometric, Multinomial, Poisson
from ._gamma import Beta, Chi2, Dirichlet, Gamma, StudentT
from ._matrices import LKJCholesky, MultivariateNormal
from .transform import *

__all__ = [
    "Bernoulli", "Beta", "Binomial", "Categorical", "Cauchy", "Chi2", "ContinuousBernoulli",
    "Dirichlet", "Distribution", "Exponential", "ExponentialFamily", "Gamma", "Geometric", "Gumbel",
    "Independent", "LKJCholesky", "Laplace", "LogNormal", "Multinomial", "MultivariateNormal",
    "Normal", "Poisson", "StudentT", "TransformedDistribution", "Uniform", "constraint",
    "kl_divergence", "register_kl", "variable",
]  # fmt: skip
__all__ += transform.__all__
