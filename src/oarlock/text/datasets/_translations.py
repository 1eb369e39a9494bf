"""Pairs of sentences in two languages."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ...dataset._published import File, read_members, read_named
from ...nn.functional._operands import check_choice
from ._base import END, START, UNKNOWN, Published, lines_of, numbered

__all__ = ["WMT14", "WMT16"]

_MARKS = (START, END, UNKNOWN)  # Every vocabulary starts with these.
_LONGEST = 80  # Of a sentence of WMT14.

_Pair = list[list[str]]


def _pairs(stored: bytes) -> list[_Pair]:
    rows = (line.split("\t") for line in lines_of(stored))
    return [[sentence.split() for sentence in row] for row in rows if len(row) == 2]


def _check_size(name: str, what: str, size: int) -> None:
    if size < len(_MARKS):
        raise ValueError(f"{name}: {what} must be at least {len(_MARKS)}, but got {size}.")


def _shown(vocabulary: dict[str, int], reverse: bool) -> dict[Any, Any]:
    return {number: word for word, number in vocabulary.items()} if reverse else vocabulary


class _Translations(Published):
    """Gives the ids of a sentence, of its translation, and of that translation's next words."""

    src_dict: dict[str, int]
    trg_dict: dict[str, int]

    def _encode(self, pairs: list[_Pair]) -> None:
        def ids(words: list[str], vocabulary: dict[str, int]) -> list[int]:
            return [vocabulary.get(word, _MARKS.index(UNKNOWN)) for word in (START, *words, END)]

        both = (
            (ids(source, self.src_dict), ids(target, self.trg_dict)) for source, target in pairs
        )
        self.data = [(source, target[:-1], target[1:]) for source, target in both]


class WMT14(_Translations):
    """English and French, with the first `dict_size` words of each, and no long sentences."""

    _SOURCE = (
        "wmt14",
        "http://paddlemodels.bj.bcebos.com/wmt/wmt14.tgz",
        "0791583d57d5beb693b9414c5b36798c",
    )
    _MODES = ("train", "test", "gen")

    def __init__(
        self,
        data_file: File | None = None,
        mode: str = "train",
        dict_size: int = -1,
        download: bool = True,
    ) -> None:
        _check_size("WMT14", "dict_size", dict_size)
        super().__init__(data_file, mode, download)
        self.dict_size, endings = dict_size, ("src.dict", "trg.dict", f"{self.mode}/{self.mode}")
        files = read_members(self.data_file, lambda name: name.endswith(endings))
        *lists, texts = ([files[name] for name in files if name.endswith(end)] for end in endings)
        if {*map(len, lists)} != {1} or not texts:
            raise ValueError(f"WMT14: {self.data_file} must hold {', '.join(endings)}.")
        self.src_dict, self.trg_dict = (numbered(lines_of(file)[:dict_size]) for (file,) in lists)
        pairs = (pair for text in texts for pair in _pairs(text))
        self._encode([[a, b] for a, b in pairs if max(len(a) + 2, len(b)) <= _LONGEST])

    def get_dict(self, reverse: bool = False) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """For both languages, the id of each word, or with `reverse` the word of each id."""
        return _shown(self.src_dict, reverse), _shown(self.trg_dict, reverse)


class WMT16(_Translations):
    """From `lang` to the other of "en" and "de", with the commonest words of the training set."""

    _SOURCE = (
        "wmt16",
        "http://paddlemodels.bj.bcebos.com/wmt/wmt16.tar.gz",
        "0c38be43600334966403524a40dcd81e",
    )
    _MODES = ("train", "test", "val")

    def __init__(
        self,
        data_file: File | None = None,
        mode: str = "train",
        src_dict_size: int = -1,
        trg_dict_size: int = -1,
        lang: str = "en",
        download: bool = True,
    ) -> None:
        check_choice("WMT16", "lang", lang, "en", "de")
        _check_size("WMT16", "src_dict_size", src_dict_size)
        _check_size("WMT16", "trg_dict_size", trg_dict_size)
        super().__init__(data_file, mode, download)
        train, own = (
            [pair[:: 1 if lang == "en" else -1] for pair in _pairs(file)]
            for file in read_named(self.data_file, ["wmt16/train", f"wmt16/{self.mode}"])
        )

        def vocabulary(side: int, size: int) -> dict[str, int]:
            counts = Counter(word for pair in train for word in pair[side] if word not in _MARKS)
            return numbered([*_MARKS, *dict(counts.most_common(size - len(_MARKS)))])

        self.src_dict, self.trg_dict = vocabulary(0, src_dict_size), vocabulary(1, trg_dict_size)
        self.src_dict_size, self.trg_dict_size = len(self.src_dict), len(self.trg_dict)
        self.lang = lang
        self._encode(own)

    def get_dict(self, lang: str, reverse: bool = False) -> dict[Any, Any]:
        """The id of each word of `lang`, or with `reverse` the word of each id."""
        check_choice("WMT16.get_dict", "lang", lang, "en", "de")
        return _shown(self.src_dict if lang == self.lang else self.trg_dict, reverse)
