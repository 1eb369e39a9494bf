"""Recordings with a class each. They are downloaded into Paddle's cache folder if need be."""

from __future__ import annotations

import csv
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from .._core.tensor import Tensor
from ..dataset import common
from ..io import Dataset
from ..nn import Layer
from ..nn.functional._operands import check_choice
from ..utils.download import get_path_from_url
from . import features
from .backends import load

__all__ = ["ESC50", "TESS"]

_EXTRACTORS: dict[str, Callable[..., Layer]] = {
    "spectrogram": lambda sr, **settings: features.Spectrogram(**settings),
    "melspectrogram": features.MelSpectrogram,
    "logmelspectrogram": features.LogMelSpectrogram,
    "mfcc": features.MFCC,
}


class AudioClassificationDataset(Dataset[tuple[Tensor, int]]):
    """Gives a waveform, or its features of `feat_type` with the settings `kwargs`, and a label."""

    def __init__(
        self,
        files: Sequence[str],
        labels: Sequence[int],
        feat_type: str = "raw",
        sample_rate: int | None = None,
        **kwargs: Any,
    ) -> None:
        check_choice(type(self).__name__, "feat_type", feat_type, "raw", *_EXTRACTORS)
        self.files, self.labels, self.feat_type, self.feat_config = files, labels, feat_type, kwargs
        self.sample_rate = sample_rate  # That of the file that was read last.
        self._extractors: dict[int, Layer] = {}

    def __getitem__(self, idx: int) -> tuple[Tensor, int]:
        waveform, self.sample_rate = _, rate = load(self.files[idx])
        if self.feat_type != "raw":
            if rate not in self._extractors:
                self._extractors[rate] = _EXTRACTORS[self.feat_type](rate, **self.feat_config)
            waveform = self._extractors[rate](waveform)
        return waveform.squeeze(0), self.labels[idx]

    def __len__(self) -> int:
        return len(self.files)


def _unpacked(archive: Mapping[str, str], *parts: str) -> list[Path]:
    paths = [Path(common.DATA_HOME, part) for part in parts]
    if not all(map(Path.exists, paths)):
        get_path_from_url(archive["url"], common.DATA_HOME, archive["md5"])
    if absent := [path for path in paths if not path.exists()]:
        raise ValueError(f"{archive['url']} does not hold {absent[0].name}.")
    return paths


class ESC50(AudioClassificationDataset):
    """Sounds of fifty kinds, in five folds. Any `mode` but "train" gives the fold `split` alone."""

    archive: Mapping[str, str] = {
        "url": "https://paddleaudio.bj.bcebos.com/datasets/ESC-50-master.zip",
        "md5": "7771e4b9d86d0945acce719c7a59305a",
    }
    label_list: ClassVar[list[str]] = [
        "Dog", "Rooster", "Pig", "Cow", "Frog", "Cat", "Hen", "Insects (flying)", "Sheep", "Crow",
        "Rain", "Sea waves", "Crackling fire", "Crickets", "Chirping birds", "Water drops", "Wind",
        "Pouring water", "Toilet flush", "Thunderstorm", "Crying baby", "Sneezing", "Clapping",
        "Breathing", "Coughing", "Footsteps", "Laughing", "Brushing teeth", "Snoring",
        "Drinking, sipping", "Door knock", "Mouse click", "Keyboard typing", "Door, wood creaks",
        "Can opening", "Washing machine", "Vacuum cleaner", "Clock alarm", "Clock tick",
        "Glass breaking", "Helicopter", "Chainsaw", "Siren", "Car horn", "Engine", "Train",
        "Church bells", "Airplane", "Fireworks", "Hand saw",
    ]  # fmt: skip
    meta, audio_path = "ESC-50-master/meta/esc50.csv", "ESC-50-master/audio"

    def __init__(
        self,
        mode: str = "train",
        split: int = 1,
        feat_type: str = "raw",
        archive: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        check_choice("ESC50", "split", split, *range(1, 6))
        self.archive = archive or self.archive
        table, folder = _unpacked(self.archive, self.meta, self.audio_path)
        _, *rows = filter(None, csv.reader(table.read_text("utf-8").splitlines()))
        rows = [row for row in rows if (int(row[1]) != split) == (mode == "train")]
        files, labels = [str(folder / row[0]) for row in rows], [int(row[2]) for row in rows]
        super().__init__(files, labels, feat_type, **kwargs)


class TESS(AudioClassificationDataset):
    """Words spoken with seven emotions, dealt into `n_folds` in the order of their paths."""

    archive: Mapping[str, str] = {
        "url": "https://bj.bcebos.com/paddleaudio/datasets/TESS_Toronto_emotional_speech_set.zip",
        "md5": "1465311b24d1de704c4c63e4ccc470c7",
    }
    label_list: ClassVar[list[str]] = ["angry", "disgust", "fear", "happy", "neutral", "ps", "sad"]
    audio_path = "TESS_Toronto_emotional_speech_set"

    def __init__(
        self,
        mode: str = "train",
        n_folds: int = 5,
        split: int = 1,
        feat_type: str = "raw",
        archive: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        check_choice("TESS", "split", split, *range(1, n_folds + 1))
        self.archive = archive or self.archive
        (folder,) = _unpacked(self.archive, self.audio_path)
        found = enumerate(sorted(folder.rglob("[!.]*.wav"), key=lambda path: path.parts))
        paths = [path for i, path in found if (i % n_folds + 1 != split) == (mode == "train")]
        labels = [self.label_list.index(path.stem.rpartition("_")[2]) for path in paths]
        super().__init__(list(map(str, paths)), labels, feat_type, **kwargs)
