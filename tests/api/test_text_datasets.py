"""The data sets of `paddle.text`, on tiny files in the published formats."""

import numpy as np
import pytest
from published_files import FILES, write

from oarlock import text


@pytest.fixture
def file(tmp_path):
    return lambda name: write(tmp_path / name, FILES[name])


def items(dataset):
    return [[field.tolist() for field in dataset[i]] for i in range(len(dataset))]


def test_imdb(file):
    reviews = text.Imdb(file("imdb.tgz"), cutoff=1)
    assert list(reviews.word_idx) == [b"good", b"bad", b"film", "<unk>"]
    assert items(reviews) == [[[3, 0, 2, 3, 0], [0]], [[1, 1, 2], [1]]]


def test_imikolov(file):
    grams = text.Imikolov(file("ptb.tgz"), "NGRAM", 4, "test", 1)
    assert list(grams.word_idx) == [b"a", "<e>", "<s>", b"<unk>", b"b", "<unk>"]
    assert items(grams) == [[2, 4, 5, 0], [4, 5, 0, 1]]
    short = text.Imikolov(file("ptb.tgz"), "seq", 3, min_word_freq=1)
    assert items(short) == [[[2, 0, 5], [0, 5, 1]], [[2, 4], [4, 1]]]


def test_wmt14_leaves_out_long_sentences(file):
    pairs = text.WMT14(file("wmt14.tgz"), dict_size=5)
    assert (len(pairs), items(pairs)[1]) == (3, [[0, 3, 2, 1], [0, 3, 2, 3], [3, 2, 3, 1]])
    assert pairs.get_dict(True)[1][3] == "y"


def test_wmt16_has_a_vocabulary_for_each_language(file):
    pairs = text.WMT16(file("wmt16.tgz"), "val", 6, 4, "de")
    assert list(pairs.get_dict("de"))[3:] == ["y", "x", "z"]
    assert items(pairs) == [[[0, 5, 4, 1], [0, 2, 3], [2, 3, 1]]]


def test_housing(file):
    assert items(text.UCIHousing(file("housing"), "test")) == [[[0.5] * 13, [56]]]
    assert text.UCIHousing(file("housing"))[0][0].dtype == np.float32


def test_movielens(file):
    state = np.random.get_state()[1].copy()
    train, test = (items(text.Movielens(file("ml.zip"), mode, 0.58)) for mode in ("train", "test"))
    assert train[0] == [[2], [0], [6], [16], [2], [2], [2], [-3]]
    assert test[0] == [[1], [1], [0], [10], [1], [1, 0], [1, 0], [5]]
    assert len(train) == len(test) == 2 and (np.random.get_state()[1] == state).all()


def test_conll(file):
    roles = text.Conll05st(*map(file, ["conll.tgz", "words", "verbs", "tags", "tags"]))
    *first, tags = items(roles)[1]
    assert first == [[0, 3, 4, 5], *([x] * 4 for x in (3, 4, 5, 2, 2, 2)), [0, 1, 1, 1]]
    names = list(roles.get_dict()[2])
    assert [names[tag] for tag in tags] == ["O", "B-A1", "O", "B-V"]
    assert [names[tag] for tag in roles[0][-1]] == ["B-A0", "I-A0", "B-V", "O"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda file: text.Imdb(file("ptb.tgz")), "no reviews"),
        (lambda file: text.Imdb(file("words")), "not a whole tar"),
        (lambda file: text.Imdb(file("imdb.tgz"), "valid"), "mode"),
        (lambda file: text.Imikolov(file("ptb.tgz")), "window_size"),
        (lambda file: text.WMT14(file("wmt14.tgz")), "dict_size"),
        (lambda file: text.WMT14(file("wmt14.tgz"), "gen", 5), "gen/gen"),
        (lambda file: text.WMT16(file("wmt16.tgz"), "test", 5, 5), "wmt16/test"),
        (lambda file: text.UCIHousing(file("words")), "rows of 14"),
        (lambda file: text.Movielens(file("words")), "ml-1m.zip"),
        (lambda file: text.Conll05st(file("conll.tgz"), *[file("words")] * 4), "lack"),
    ],
)
def test_refusals(file, make, message):
    with pytest.raises(ValueError, match=message):
        make(file)
