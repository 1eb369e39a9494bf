"""The Python examples in the README and the manual run, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What the examples take for granted.
PRELUDE = """
import numpy as np
import paddle
import paddle.nn.functional as F

nn = paddle.nn
model = nn.Sequential(nn.Conv2D(3, 4, 3), nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(4, 2))
optimizer = paddle.optimizer.Adam(parameters=model.parameters())
images = np.ones((2, 3, 8, 8), "float32")
x, y = paddle.to_tensor(images), paddle.to_tensor([0, 1])
data = paddle.io.TensorDataset([x, y])
"""


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [*filter(examples_in, PAGES)], ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path):
    if page.stem == "devices":
        pytest.importorskip("jax")
    script = tmp_path / "examples.py"
    script.write_text("\n".join([PRELUDE * (page.stem != "README"), *examples_in(page)]), "utf-8")
    done = subprocess.run(
        [sys.executable, "-W", "error", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT / "src")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]
