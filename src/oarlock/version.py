"""The release of Paddle whose API Oarlock follows, described as a build for the CPU alone."""

from __future__ import annotations

__all__ = ["cuda", "cudnn", "nccl", "show", "xpu", "xpu_xccl", "xpu_xhpc", "xpu_xre"]

oarlock_version = "0.1.0"  # Real Paddle has no such attribute, so it also tells the two apart.

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"
is_tagged = True
commit = "Unknown"
with_mkl = with_hml = with_pip_cuda_libraries = with_pip_tensorrt = "OFF"
nccl_version = "0"
cuda_version = cudnn_version = cinn_version = "False"
xpu_xre_version = xpu_xccl_version = xpu_xhpc_version = "False"
hip_version = tensorrt_version = None


def _absent() -> str:
    """Paddle's answer for a library that it was built without."""
    return "False"


cuda = cudnn = cinn = xpu = xpu_xre = xpu_xccl = xpu_xhpc = _absent


def nccl() -> str:
    return nccl_version


def mkl() -> str:
    return with_mkl


def show() -> None:
    """Print the version numbers."""
    numbers = {"full_version": full_version, "major": major, "minor": minor, "patch": patch}
    numbers |= {"rc": rc, "cuda": cuda(), "cudnn": cudnn(), "oarlock": oarlock_version}
    for name, number in numbers.items():
        print(f"{name}: {number}")
