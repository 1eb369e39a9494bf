"""Writes `paddle-3.3.npz`: the outputs of real Paddle's image classifiers on the test cases.

Run it with an interpreter that has PaddlePaddle 3.3.
"""

import sys
from pathlib import Path

import numpy as np
import paddle

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))

from vision_cases import CASES, RESIZED, layout, outputs, prepared  # noqa: E402

assert not hasattr(paddle.version, "oarlock_version"), "This file must come from real Paddle."
recorded = {name: outputs(*prepared(name)) for name in CASES}
recorded |= {f"{builder}.layout": layout(builder) for builder in RESIZED}
np.savez_compressed(HERE / "paddle-3.3.npz", **recorded)
