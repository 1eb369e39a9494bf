import tarfile
from pathlib import Path

import pytest


def unpacked(version, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    with tarfile.open(
        Path(__file__).parents[1] / f"data/exported/paddle-{version}.tar.xz"
    ) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def theirs(tmp_path_factory):
    """The folder of real Paddle's exports of the cases, with their outputs."""
    return unpacked("3.3", tmp_path_factory)


@pytest.fixture(scope="session")
def older(tmp_path_factory):
    """The same from Paddle 2, with the inputs too."""
    return unpacked("2.6", tmp_path_factory)
