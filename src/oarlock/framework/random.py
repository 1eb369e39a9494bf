"""`paddle.framework.random`."""

# ruff: noqa: F401, F811

from .._ops.sampling import (
    get_cuda_rng_state,
    get_rng_state,
    seed,
    set_cuda_rng_state,
    set_rng_state,
)


def _manual_program_seed(seed: int) -> None:
    """Seed the default main and startup programs."""
    from .. import static

    for program in (static.default_main_program(), static.default_startup_program()):
        program.global_seed(seed)
