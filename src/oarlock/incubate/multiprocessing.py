"""`multiprocessing` itself. A tensor crosses as a copy, and shares no memory with its original."""

from multiprocessing import *  # noqa: F403
