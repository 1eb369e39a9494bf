"""Sentences with the roles that their phrases play for each verb."""

from __future__ import annotations

import gzip
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...dataset._published import File, cached_file, read_named
from ._base import Published, lines_of, numbered

__all__ = ["Conll05st"]

_FOLDER, _ADDRESS = "conll05st", "http://paddlemodels.bj.bcebos.com/conll05st"
_FILES = {
    "word_dict_file": ("wordDict.txt", "ea7fb7d4c75cc6254716f0177a506baa"),
    "verb_dict_file": ("verbDict.txt", "0d2977293bbb6cbefab5b0f97db1e77c"),
    "target_dict_file": ("targetDict.txt", "d8c7f03ceb5fc2e5a0fa7503a4353751"),
    "emb_file": ("emb", "bf436eb0faa1f6f9103017f8be57cdb7"),
}
_BRACKETS = re.compile(r"(?:\((.+))?\*(\)?)")


def _tags(column: Sequence[str]) -> Iterator[str]:
    """`(A0*`, `*)`, `*` become `B-A0`, `I-A0`, `O`."""
    role = None
    for cell in column:
        if (match := _BRACKETS.fullmatch(cell)) is None:
            raise ValueError(f"Conll05st: {cell!r} is not the mark of a role.")
        opened, closes = match.groups()
        yield f"B-{opened}" if opened else f"I-{role}" if role else "O"
        role = None if closes else opened or role


class Conll05st(Published):
    """The test set of CoNLL-2005, with an item for each verb of each sentence.

    An item is nine vectors of the sentence's length: its words; each of the five words around the
    verb; the verb's infinitive; 1 at the places of those five; and the tags.
    """

    _SOURCE = (_FOLDER, f"{_ADDRESS}/conll05st-tests.tar.gz", "387719152ae52d60422c016e92a742fc")

    def __init__(
        self,
        data_file: File | None = None,
        word_dict_file: File | None = None,
        verb_dict_file: File | None = None,
        target_dict_file: File | None = None,
        emb_file: File | None = None,
        download: bool = True,
    ) -> None:
        super().__init__(data_file, "test", download)
        given = (word_dict_file, verb_dict_file, target_dict_file, emb_file)
        *lists, self.emb_file = (
            file or str(cached_file(_FOLDER, f"{_ADDRESS}%2F{name}", md5, download, argument))
            for file, (argument, (name, md5)) in zip(given, _FILES.items())
        )
        words, verbs, tags = (lines_of(Path(file).read_bytes()) for file in lists)
        roles = sorted({tag[2:] for tag in tags if tag.startswith(("B-", "I-"))})
        self.word_dict, self.predicate_dict = numbered(words), numbered(verbs)
        self.label_dict = numbered([*(f"{end}-{role}" for role in roles for end in "BI"), "O"])
        try:
            self.data = list(itertools.starmap(self._item, self._propositions()))
        except KeyError as error:
            raise ValueError(f"Conll05st: the dictionaries lack {error}.") from None

    def _propositions(self) -> Iterator[tuple[Sequence[str], str, list[str]]]:
        """A word's row has its infinitive if it is a verb, and then a cell for each verb."""
        names = [f"conll05st-release/test.wsj/{x}/test.wsj.{x}.gz" for x in ("words", "props")]
        words, cells = (lines_of(gzip.decompress(x)) for x in read_named(self.data_file, names))
        rows = ([word, *line.split()] for word, line in zip(words, cells))
        for is_sentence, group in itertools.groupby(rows, lambda row: len(row) > 1):
            if is_sentence:
                sentence, infinitives, *columns = zip(*group)
                for verb, column in zip((x for x in infinitives if x != "-"), columns):
                    yield sentence, verb, list(_tags(column))

    def _item(self, sentence: Sequence[str], verb: str, tags: list[str]) -> list[list[int]]:
        place, length = tags.index("B-V"), len(sentence)
        ids = [self.word_dict.get(word, 0) for word in ("bos", "bos", *sentence, "eos", "eos")]
        repeated = [
            [each] * length for each in (*ids[place : place + 5], self.predicate_dict[verb])
        ]
        is_near = [int(abs(i - place) <= 2) for i in range(length)]
        return [ids[2:-2], *repeated, is_near, [self.label_dict[tag] for tag in tags]]

    def get_dict(self) -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
        """The ids of words, of verbs and of tags."""
        return self.word_dict, self.predicate_dict, self.label_dict

    def get_embedding(self) -> File:
        """The path of the file of word vectors."""
        return self.emb_file
