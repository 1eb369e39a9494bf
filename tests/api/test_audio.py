"""Spectral features and WAV files."""

import io
import wave

import numpy as np
import pytest
import scipy.fft
import scipy.io.wavfile
import scipy.signal
from derivatives import check_derivatives, check_values

import oarlock as paddle
from oarlock import audio
from oarlock import to_tensor as T
from oarlock.audio import functional as AF

WAVES = np.random.default_rng(0).standard_normal((2, 96))


@pytest.mark.parametrize(("htk", "mels"), [(False, [0, 7.5, 42]), (True, [0, 607.45, 2610.986])])
def test_the_mel_scales(htk, mels):
    hertz = np.array([0.0, 500, 6400])
    check_values(AF.hz_to_mel(T(hertz), htk), mels, 1e-5)
    check_values(AF.mel_to_hz(AF.hz_to_mel(T(hertz), htk), htk), hertz)
    assert AF.mel_to_hz(mels[2], htk) == pytest.approx(6400, 1e-5)


def test_filters_are_triangles_between_their_neighbours_peaks():
    bins, peaks = np.linspace(0, 4000, 17), AF.mel_frequencies(6, 90, 4000, dtype="float64").numpy()
    expected = np.array([np.interp(bins, peaks[i : i + 3], [0, 1, 0]) for i in range(4)])
    norms = {None: 1, 1: expected.sum(1), "slaney": (peaks[2:] - peaks[:-2]) / 2}
    for norm, sizes in norms.items():
        found = AF.compute_fbank_matrix(8000, 32, 4, 90, norm=norm, dtype="float64")
        check_values(found, (expected.T / sizes).T)


def test_cepstral_coefficients():
    layer = audio.features.MFCC(8000, 3, 32, n_mels=4, ref_value=2, top_db=9, dtype="float64")
    padded = np.pad(WAVES, [(0, 0), (16, 16)], "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 32, 1)[:, ::8]
    power = abs(np.fft.rfft(frames * scipy.signal.get_window("hann", 32))) ** 2
    filters = AF.compute_fbank_matrix(8000, 32, 4, 50, dtype="float64").numpy()
    levels = 10 * np.log10(filters @ power.swapaxes(1, 2) / 2)
    expected = scipy.fft.dct(levels.clip(levels.max() - 9), axis=1, norm="ortho")[:, :3]
    check_values(layer(T(WAVES)), expected)
    check_derivatives(layer, WAVES, order=1)
    assert [key.replace("spectrogram", "") for key in layer.state_dict()] == [
        "dct_matrix",
        "_log_mel._mel.fbank_matrix",
        "_log_mel._mel._.fft_window",
    ]


def test_saving_clips_and_loading_cuts(tmp_path):
    path = tmp_path / "a.wav"
    audio.save(path, T([[0, 0.5, 1], [-2, 0.25, -0.5]], "float64"), 8000)
    assert scipy.io.wavfile.read(path)[1].tolist() == [[0, -32768], [16384, 8192], [32767, -16384]]
    assert list(vars(audio.info(path)).values()) == [8000, 3, 2, 16, "PCM_S"]
    assert audio.load(path, 1, 1)[0].tolist() == [[0.5], [0.25]]
    assert audio.load(str(path), 2, -1, False, False)[0].tolist() == [[32767, -16384]]
    assert audio.load(path, 9)[0].shape == [2, 0]


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_samples_of_each_width(width):
    half, file = 1 << (8 * width - 1), io.BytesIO()
    numbers = [x + half * (width == 1) for x in (-half, -1, half // 2)]
    with wave.open(file, "wb") as writer:
        writer.setparams((1, width, 100, 3, "NONE", ""))
        writer.writeframes(b"".join(x.to_bytes(width, "little", signed=width > 1) for x in numbers))
    assert audio.load(io.BytesIO(file.getvalue()))[0].tolist() == [[-1, -1 / half, 0.5]]


def test_bad_input_loses_no_file(tmp_path):
    path = tmp_path / "a.wav"
    path.write_bytes(b"ID3 and so on")
    for call, message in [
        (lambda: audio.load(path), "not a WAV file"),
        (lambda: audio.save(path, paddle.ones([3]), 8000), "channels, frames"),
        (lambda: audio.save(path, T([[1]]), 8000), "floating or int16"),
        (lambda: audio.save(path, T([[1.0]]), 8000, bits_per_sample=8), "bits_per_sample"),
        (lambda: audio.backends.set_backend("soundfile"), "wave_backend"),
    ]:
        with pytest.raises((NotImplementedError, TypeError, ValueError), match=message):
            call()
    assert path.read_bytes() == b"ID3 and so on"
