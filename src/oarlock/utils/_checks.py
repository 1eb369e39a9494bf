"""Checks of the installation."""

from __future__ import annotations

import importlib
from types import ModuleType

from .._core.primitives.matmul import matmul
from .._ops.conversion import to_tensor

_PACKAGES = {"cv2": "opencv-python", "PIL": "pillow", "sklearn": "scikit-learn", "yaml": "pyyaml"}


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """Import an optional module, or say how to install it."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        root = module_name.partition(".")[0]
        advice = f"Cannot import {module_name}. Try `pip install {_PACKAGES.get(root, root)}`."
        raise ImportError(err_msg or advice) from error


def run_check() -> None:
    """Run a small forward and backward pass, and print that it worked."""
    x = to_tensor([[1.0, 2.0], [3.0, 4.0]], "float32", stop_gradient=False)
    (matmul(x, x, transpose_x=False, transpose_y=False) * x).backward()
    if x.grad.tolist() != [[22.0, 35.0], [40.0, 67.0]]:
        raise RuntimeError(f"run_check: computed a wrong gradient, {x.grad.tolist()}.")
    print("Oarlock works on this machine's CPU.")
