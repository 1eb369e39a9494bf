"""The short campaign. `random_programs.py` itself runs a long one."""

import pytest
import random_programs


@pytest.mark.parametrize("seed", [*range(30), 3051])  # That one returns a tensor and its view.
@pytest.mark.sampled(2)
def test_every_way_to_run_a_program_agrees(seed):
    counts = random_programs.check(seed)
    assert counts["recorded compilations"]
    assert not counts["abandoned traces"]
