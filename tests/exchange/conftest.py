import tarfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def theirs(tmp_path_factory):
    """The folder of real Paddle's exports of the cases, with their outputs."""
    folder = tmp_path_factory.mktemp("exported")
    with tarfile.open(Path(__file__).parents[1] / "data/exported/paddle-3.3.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
