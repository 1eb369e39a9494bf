"""Prices of houses, and ratings of films."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path

import numpy as np

from ..._core.dtypes import default_float
from ...dataset._published import File
from ._base import Published, lines_of, numbered

__all__ = ["Movielens", "UCIHousing"]

_COLUMNS, _TRAINING_SHARE = 14, 0.8
_AGES = numbered(["1", "18", "25", "35", "45", "50", "56"])  # Where each age group starts.


class UCIHousing(Published):
    """Gives 13 features, each centred and divided by its range, and `[price]`."""

    _SOURCE = (
        "uci_housing",
        "http://paddlemodels.bj.bcebos.com/uci_housing/housing.data",
        "d4accdce7a25600298819f8e28e8d593",
    )

    def __init__(
        self, data_file: File | None = None, mode: str = "train", download: bool = True
    ) -> None:
        super().__init__(data_file, mode, download)
        try:
            numbers = Path(self.data_file).read_text("ascii").split()
            table = np.array(numbers, np.float64).reshape(-1, _COLUMNS)
            features = table[:, :-1]
            spreads = np.ptp(features, 0)
        except ValueError:
            message = f"UCIHousing: {self.data_file} is not rows of {_COLUMNS} numbers."
            raise ValueError(message) from None
        features[:] = (features - features.mean(0)) / np.where(spreads, spreads, 1)
        self.data = np.split(table, [int(len(table) * _TRAINING_SHARE)])[self.mode == "test"]
        self.dtype = default_float()._label

    def __getitem__(self, idx: int) -> tuple[np.ndarray, ...]:
        row = self.data[idx].astype(self.dtype)
        return row[:-1], row[-1:]


def _tables(path: File, *names: str) -> list[list[list[str]]]:
    try:
        with zipfile.ZipFile(path) as archive:
            files = [archive.read(f"ml-1m/{name}.dat") for name in names]
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(f"Movielens: {path} is not the archive ml-1m.zip ({error}).") from None
    return [[line.split("::") for line in lines_of(file, "latin-1")] for file in files]


class Movielens(Published):
    """Gives a user's id, sex, age group and job, a film's id, genres and title, and the rating.

    Each is a vector. Ratings run from -3 to 5, and `rand_seed` picks those of the test set.
    """

    _SOURCE = (
        "sentiment",
        "https://dataset.bj.bcebos.com/movielens%2Fml-1m.zip",
        "c4d9eecfca2ab87c1945afe126590906",
    )

    def __init__(
        self,
        data_file: File | None = None,
        mode: str = "train",
        test_ratio: float = 0.1,
        rand_seed: int = 0,
        download: bool = True,
    ) -> None:
        super().__init__(data_file, mode, download)
        self.test_ratio, self.rand_seed = test_ratio, rand_seed
        films, users, ratings = _tables(self.data_file, "movies", "users", "ratings")
        titles = [re.sub(r"\(\d+\)$", "", title).lower().split() for _, title, _ in films]
        genres = [names.split("|") for *_, names in films]
        self.movie_title_dict = numbered(sorted(set().union(*titles)))
        self.categories_dict = numbered(sorted(set().union(*genres)))
        of_film = {
            film: (
                [int(film)],
                [self.categories_dict[name] for name in names],
                [self.movie_title_dict[word] for word in words],
            )
            for (film, *_), names, words in zip(films, genres, titles)
        }
        of_user = {
            user: ([int(user)], [int(sex != "M")], [_AGES[age]], [int(job)])
            for user, sex, age, job, _ in users
        }
        is_test = np.random.RandomState(rand_seed).random(len(ratings)) < test_ratio
        self.data = [
            (*of_user[user], *of_film[film], [float(stars) * 2 - 5])
            for (user, film, stars, _), is_own in zip(ratings, is_test == (self.mode == "test"))
            if is_own
        ]

    def __getitem__(self, idx: int) -> tuple[np.ndarray, ...]:
        return (*super().__getitem__(idx)[:-1], np.array(self.data[idx][-1]))
