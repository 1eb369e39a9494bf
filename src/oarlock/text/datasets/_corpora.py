"""Reviews of films, and the Penn Treebank. As in Paddle, their words are `bytes`."""

from __future__ import annotations

import re
import string
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

from ...dataset._published import File, read_members, read_named
from ...nn.functional._operands import check_choice
from ._base import END, START, UNKNOWN, Published, numbered

__all__ = ["Imdb", "Imikolov"]

_REVIEW = re.compile(r"aclImdb/(train|test)/(pos|neg)/.*\.txt$")


def _vocabulary(texts: Iterable[list[Any]], cutoff: int) -> dict[Any, int]:
    """The words that occur more than `cutoff` times, the commonest first, and then `UNKNOWN`."""
    counts = Counter(chain.from_iterable(texts))
    kept = [word for word, count in counts.items() if count > cutoff]
    kept.sort(key=lambda word: (-counts[word], type(word) is str, word))
    return numbered([*kept, UNKNOWN])


def _ids(words: Iterable[Any], vocabulary: dict[Any, int]) -> list[int]:
    unknown = vocabulary[UNKNOWN]
    return [vocabulary.get(word, unknown) for word in words]


class Imdb(Published):
    """Gives the ids of a review's words, and `[0]` if it is favourable or else `[1]`."""

    _SOURCE = (
        "imdb",
        "https://dataset.bj.bcebos.com/imdb%2FaclImdb_v1.tar.gz",
        "7c2ac02c03563afcf9b574c7e56c153a",
    )

    def __init__(
        self,
        data_file: File | None = None,
        mode: str = "train",
        cutoff: int = 150,
        download: bool = True,
    ) -> None:
        super().__init__(data_file, mode, download)
        files = read_members(self.data_file, lambda name: bool(_REVIEW.match(name)))
        if not files:
            raise ValueError(f"Imdb: {self.data_file} holds no reviews.")

        def words_of(name: str) -> list[bytes]:
            return files[name].translate(None, string.punctuation.encode()).lower().split()

        self.word_idx = _vocabulary(map(words_of, files), cutoff)
        self.data = [
            (_ids(words_of(name), self.word_idx), [label])
            for label, verdict in enumerate(["pos", "neg"])
            for name in files
            if name.startswith(f"aclImdb/{self.mode}/{verdict}/")
        ]
        self.docs, self.labels = [doc for doc, _ in self.data], [y for _, (y,) in self.data]


class Imikolov(Published):
    """For "NGRAM", gives the ids of `window_size` neighbouring words.

    For "SEQ", gives those of a sentence and of its next words. A positive `window_size` then leaves
    out longer sentences.
    """

    _SOURCE = (
        "imikolov",
        "https://dataset.bj.bcebos.com/imikolov%2Fsimple-examples.tgz",
        "30177ea32e27c525793142b6bf2c8e2d",
    )

    def __init__(
        self,
        data_file: File | None = None,
        data_type: str = "NGRAM",
        window_size: int = -1,
        mode: str = "train",
        min_word_freq: int = 50,
        download: bool = True,
    ) -> None:
        self.data_type, self.window_size = kind, size = data_type.upper(), window_size
        check_choice("Imikolov", "data_type", kind, "NGRAM", "SEQ")
        if kind == "NGRAM" and size < 1:
            raise ValueError(f"Imikolov: NGRAM needs a positive window_size, but got {size}.")
        super().__init__(data_file, mode, download)
        names = [f"./simple-examples/data/ptb.{part}.txt" for part in ("train", "valid", self.mode)]
        train, valid, own = (
            [[START, *line.split(), END] for line in file.splitlines()]
            for file in read_named(self.data_file, names)
        )
        self.min_word_freq, self.word_idx = min_word_freq, _vocabulary(train + valid, min_word_freq)
        texts = [_ids(words, self.word_idx) for words in own]
        if kind == "NGRAM":
            self.data = [ids[i : i + size] for ids in texts for i in range(len(ids) - size + 1)]
        else:
            self.data = [(ids[:-1], ids[1:]) for ids in texts if not 0 < size < len(ids) - 1]
