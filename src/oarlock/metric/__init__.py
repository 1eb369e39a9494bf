"""Metrics that accumulate over batches."""

from .metrics import *
