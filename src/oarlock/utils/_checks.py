"""Checks of the installation."""

from __future__ import annotations

import importlib
import re
from types import ModuleType

from .._ops.conversion import to_tensor
from .._ops.release import PADDLE_RELEASE, release
from .._primitives.matmul import matmul

_PACKAGES = {"cv2": "opencv-python", "PIL": "pillow", "sklearn": "scikit-learn", "yaml": "pyyaml"}


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """Import an optional module, or say how to install it."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        root = module_name.partition(".")[0]
        advice = f"Cannot import {module_name}. Try `pip install {_PACKAGES.get(root, root)}`."
        raise ImportError(err_msg or advice) from error


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise unless the release of Paddle that Oarlock follows lies within these bounds."""
    for bound in (min_version, "0" if max_version is None else max_version):
        if not isinstance(bound, str):
            raise TypeError(f"require_version: a version is a string, but got {bound!r}.")
        if not re.fullmatch(r"[0-9]+(\.[0-9]+){0,3}", bound):
            raise ValueError(f"require_version: expected a version like '3.1.0', not {bound!r}.")
    ours = PADDLE_RELEASE
    if not release(min_version) <= release(ours) <= release(max_version or ours):
        wanted = f"{min_version} to {max_version}" if max_version else f"{min_version} or later"
        raise RuntimeError(f"This program needs Paddle {wanted}, but Oarlock follows {ours}.")


def strtobool(val: str) -> bool:
    """What a setting such as "yes", "off" or "1" means."""
    truth = dict.fromkeys(["y", "yes", "t", "true", "on", "1"], True)
    truth |= dict.fromkeys(["n", "no", "f", "false", "off", "0"], False)
    if val.lower() not in truth:
        raise ValueError(f"strtobool: {val!r} means neither true nor false.")
    return truth[val.lower()]


def run_check() -> None:
    """Run a small forward and backward pass, and print that it worked."""
    x = to_tensor([[1.0, 2.0], [3.0, 4.0]], "float32", stop_gradient=False)
    (matmul(x, x, transpose_x=False, transpose_y=False) * x).backward()
    gradient = None if x.grad is None else x.grad.tolist()
    if gradient != [[22.0, 35.0], [40.0, 67.0]]:
        raise RuntimeError(f"run_check: computed a wrong gradient, {gradient}.")
    print("Oarlock works on this machine's CPU.")
