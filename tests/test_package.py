"""What a user gets from an installation: a quiet, light import and a wheel that stands alone."""

import os
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest

from oarlock.version import oarlock_version

ROOT = Path(__file__).parents[1]
METADATA = f"oarlock-{oarlock_version}.dist-info"
TRAINING = """
import paddle
from paddle.nn.functional import mse_loss

paddle.seed(0)
x, model = paddle.randn([64, 4]), paddle.nn.Linear(4, 1)
optimizer = paddle.optimizer.SGD(0.2, parameters=model.parameters())
for _ in range(50):
    loss = mse_loss(model(x), x.sum(1, keepdim=True))
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
print(paddle.__file__, float(loss), sep="\\n")
"""


def python(*arguments, folder, path=ROOT / "src"):
    """What Python prints, on both streams, when run in `folder` with a kernel cache there."""
    settings = {"PYTHONPATH": str(path), "OARLOCK_CACHE_DIR": str(folder / "cache")}
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source distribution, so that this too must be complete."""
    folder = tmp_path_factory.mktemp("dist")
    python("-m", "build", "--no-isolation", "--outdir", folder, ROOT, folder=folder)
    (path,) = folder.glob("*.whl")
    with zipfile.ZipFile(path) as archive:
        yield archive


@pytest.mark.parametrize("name", ["oarlock", "paddle"])
def test_importing_prints_nothing_and_writes_nothing(name, tmp_path):
    assert python("-W", "error", "-c", f"import {name}", folder=tmp_path) == ""
    assert list(tmp_path.iterdir()) == []


def test_importing_leaves_slow_modules_for_later(tmp_path):
    loaded = python("-c", "import paddle, sys; print(*sys.modules)", folder=tmp_path).split()
    assert "oarlock" in loaded
    assert "google.protobuf" not in loaded
    assert not {"llvmlite", "ml_dtypes", "scipy", "PIL", "tqdm", "multiprocessing"} & set(loaded)


def test_the_wheel_is_pure_python(wheel):
    assert Path(wheel.filename).name == f"oarlock-{oarlock_version}-py3-none-any.whl"
    others = {name for name in wheel.namelist() if not name.startswith(METADATA)}
    sources = {path.relative_to(ROOT / "src").as_posix() for path in ROOT.glob("src/**/*.py")}
    stubs = {name for name in others if name.startswith("paddle-stubs/") and name.endswith(".pyi")}
    assert others - stubs == sources | {"oarlock/py.typed", "oarlock/_core/attached.pyi"}
    assert b"import relu as relu" in wheel.read("paddle-stubs/nn/functional/__init__.pyi")


def test_the_wheel_has_the_licence_and_the_command(wheel):
    metadata = message_from_bytes(wheel.read(f"{METADATA}/METADATA"))
    assert metadata["License-Expression"] == "Apache-2.0"
    assert wheel.read(f"{METADATA}/licenses/LICENSE") == (ROOT / "LICENSE").read_bytes()
    assert b"oarlock = oarlock._cli:main" in wheel.read(f"{METADATA}/entry_points.txt")


def test_a_script_trains_from_the_unpacked_wheel(wheel, tmp_path):
    site = tmp_path / "site"
    wheel.extractall(site)
    (tmp_path / "train.py").write_text(TRAINING)
    origin, loss = python("train.py", folder=tmp_path, path=site).splitlines()
    assert Path(origin) == site / "oarlock" / "__init__.py"
    assert float(loss) < 1e-4
