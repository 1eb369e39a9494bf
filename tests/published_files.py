"""Tiny files in the formats of the published data sets of text."""

import gzip
import io
import tarfile
import zipfile

_PAIRS = "a b a\tx y\nb c\ty z y\nno translation\na\tq\n"
_ROLES = "-\t(A0*\t*\n-\t*)\t(A1*)\nrun\t(V*)\t*\nsee\t*\t(V*)\n\ngo\t(V*)\n\n"
_WSJ = "conll05st-release/test.wsj/{0}/test.wsj.{0}.gz"
FILES = {
    "imdb.tgz": {
        "aclImdb/train/neg/1.txt": "Bad, bad film!\n",
        "aclImdb/train/pos/0.txt": "A good film. It's good",
        "aclImdb/train/unsup/0.txt": "a a a a a",
        "aclImdb/test/pos/0.txt": "good",
    },
    "ptb.tgz": {
        "./simple-examples/data/ptb.train.txt": " a b a <unk> \n a c \n b\n",
        "./simple-examples/data/ptb.valid.txt": " a a <unk>\n",
        "./simple-examples/data/ptb.test.txt": " b d a\n a\n",
    },
    "wmt14.tgz": {
        "wmt14/src.dict": "<s>\n<e>\n<unk>\nb\na\nc\n",
        "wmt14/trg.dict": "<s>\n<e>\n<unk>\ny\nx\nz\n",
        "wmt14/train/train": _PAIRS + "a " * 79 + "\tx\n",
    },
    "wmt16.tgz": {"wmt16/train": _PAIRS, "wmt16/val": "c a\tz x\n"},
    "conll.tgz": {
        _WSJ.format("words"): gzip.compress(b"the\ndog\nran\nsaw\n\nwent\n\n", mtime=0),
        _WSJ.format("props"): gzip.compress(_ROLES.encode(), mtime=0),
    },
    "ml.zip": {
        "ml-1m/movies.dat": b"1::Toy Story (1995)::Comedy|Animation\n2::\xc9t\xe9 (2000)::Drama\n",
        "ml-1m/users.dat": "1::F::1::10::48067\n2::M::56::16::70072\n",
        "ml-1m/ratings.dat": "1::1::5::9\n2::2::1::9\n1::2::3::9\n2::1::4::9\n",
    },
    "housing": "\n".join(" ".join(str(i * (j + 1)) for j in range(14)) for i in range(5)),
    "words": "<unk>\nbos\neos\ndog\nran\nsaw\n",
    "verbs": "go\nrun\nsee\n",
    "tags": "B-V\nI-V\nO\nB-A1\nB-A0\nI-A0\n",
}


def _bytes(text):
    return text.encode() if isinstance(text, str) else text


def write(path, contents):
    """An archive for a dict, and otherwise a plain file."""
    if not isinstance(contents, dict):
        path.write_bytes(_bytes(contents))
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in contents.items():
                archive.writestr(name, text)
    else:
        with tarfile.open(path, "w:gz") as archive:
            for name, text in contents.items():
                member = tarfile.TarInfo(name)
                member.size = len(_bytes(text))
                archive.addfile(member, io.BytesIO(_bytes(text)))
    return path
