"""Decoding tag sequences, and data sets of text and tables."""

from . import datasets as datasets
from ._viterbi import *
from .datasets import *
