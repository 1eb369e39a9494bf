"""The release of Paddle whose API Oarlock follows, described as a build for the CPU alone."""

from __future__ import annotations

from ._ops.release import PADDLE_RELEASE

__all__ = [
    "cuda", "cuda_archs", "cudnn", "hip", "nccl", "show", "tensorrt", "xpu", "xpu_xccl", "xpu_xhpc",
    "xpu_xre",
]  # fmt: skip

oarlock_version = "0.1.0"  # Real Paddle has no such attribute, so it also tells the two apart.

full_version = PADDLE_RELEASE
major, minor, patch = full_version.split(".")
rc = "0"
is_tagged = True
commit = "Unknown"
with_mkl = with_hml = with_pip_cuda_libraries = with_pip_tensorrt = "OFF"
nccl_version = "0"
cuda_version = cudnn_version = cinn_version = "False"
xpu_xre_version = xpu_xccl_version = xpu_xhpc_version = "False"
hip = hip_version = tensorrt_version = None
compiled_cuda_archs: list[int] = []


class _Answer(str):
    """Programs call these, and also read `cuda` as a string."""

    def __call__(self) -> str:
        return str(self)


cuda = cudnn = cinn = xpu = xpu_xre = xpu_xccl = xpu_xhpc = _Answer("False")
nccl, mkl, hml, tensorrt = map(_Answer, [nccl_version, with_mkl, "", "None"])


def cuda_archs() -> list[int]:
    return compiled_cuda_archs


def show() -> None:
    """Print the version numbers."""
    numbers = {"full_version": full_version, "major": major, "minor": minor, "patch": patch}
    numbers |= {"rc": rc, "cuda": cuda(), "cudnn": cudnn(), "oarlock": oarlock_version}
    for name, number in numbers.items():
        print(f"{name}: {number}")
