"""Builds a wheel, installs it in a new environment outside the checkout, and uses it there.

pip fetches the dependencies, so the README's examples run on only what the wheel declares.
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from test_docs import ROOT, examples_in

WHERE = "import paddle, sys; assert paddle.__file__.startswith(sys.prefix), paddle.__file__"


def check(folder):
    variables = {name: text for name, text in os.environ.items() if name != "PYTHONPATH"}
    variables["OARLOCK_CACHE_DIR"] = str(folder / "cache")

    def run(*command):
        subprocess.run(command, cwd=folder, env=variables, check=True)

    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    venv.create(folder / "environment", with_pip=True)
    programs = folder / "environment" / ("Scripts" if os.name == "nt" else "bin")
    run(programs / "python", "-m", "pip", "install", "--quiet", "--no-compile", wheel)
    run(programs / "python", "-c", WHERE)
    run(programs / "oarlock", "info")
    examples = examples_in(ROOT / "README.md")
    assert examples, "The README has no Python example."
    (folder / "readme.py").write_text("\n".join(examples), "utf-8")
    run(programs / "python", "-W", "error", "readme.py")
    print(f"{wheel.name} installs, and runs the README's examples.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        check(Path(name))
