"""Where Paddle keeps its C++ headers and libraries. Oarlock has none, so neither folder exists."""

import os

__all__ = ["get_include", "get_lib"]


def get_include() -> str:
    return os.path.join(os.path.dirname(__file__), "include")


def get_lib() -> str:
    return os.path.join(os.path.dirname(__file__), "libs")
