"""`paddle.fft` and `paddle.signal`."""

import numpy as np
import pytest
import scipy.fft
from derivatives import check_derivatives, check_values

import oarlock as paddle
from oarlock import fft, signal, to_tensor

RANDOM = np.random.default_rng(0)
REAL = RANDOM.standard_normal((2, 4, 5))
COMPLEX = REAL + 1j * RANDOM.standard_normal(REAL.shape)
ARGUMENTS = {
    "": [(), (3, 1, "ortho"), (8, -1, "forward")],
    "2": [(), ((3, 7), (2, 0), "forward")],
    "n": [(), ((6, 4), None, "ortho"), (None, (2, 1), "backward")],
}


@pytest.mark.parametrize("suffix", ARGUMENTS)
@pytest.mark.parametrize("family", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_transforms(family, suffix):
    function, reference = getattr(fft, family + suffix), getattr(scipy.fft, family + suffix)
    for x in [REAL] if family in ("rfft", "ihfft") else [REAL, COMPLEX]:
        for given in ARGUMENTS[suffix]:
            check_values(function(to_tensor(x), *given), reference(x, *given))
            check_derivatives(lambda x, given=given: function(x, *given) ** 2, x)


def test_dtypes():
    assert fft.fft(paddle.arange(4)).dtype is paddle.complex64
    assert fft.irfft(fft.rfft(paddle.ones([4], "float16"))).dtype is paddle.float32


@pytest.mark.parametrize("n", [1, 4, 5])
def test_frequencies_and_shifts(n):
    for name in ("fftfreq", "rfftfreq"):
        check_values(getattr(fft, name)(n, 0.3, "float64"), getattr(np.fft, name)(n, 0.3))
    for name in ("fftshift", "ifftshift"):
        for axes in (None, -1, (0, 2)):
            x = REAL[..., :n]
            check_values(getattr(fft, name)(to_tensor(x), axes), getattr(np.fft, name)(x, axes))


SIGNAL = RANDOM.standard_normal((2, 24))
WINDOW = np.hanning(8)[1:-1]


@pytest.mark.parametrize("mode", ["reflect", "constant"])
def test_stft(mode):
    def transform(x, window):
        return signal.stft(x, 8, 3, 6, window, pad_mode=mode, normalized=True)

    padded = np.pad(SIGNAL, [(0, 0), (4, 4)], mode)
    frames = np.lib.stride_tricks.sliding_window_view(padded, 8, 1)[:, ::3] * np.pad(WINDOW, 1)
    expected = np.fft.rfft(frames, norm="ortho").swapaxes(-1, -2)
    check_values(transform(to_tensor(SIGNAL), to_tensor(WINDOW)), expected)
    check_derivatives(transform, SIGNAL, WINDOW)


@pytest.mark.parametrize("x", [SIGNAL, SIGNAL[0], SIGNAL[0] + 1j * SIGNAL[1]])
@pytest.mark.parametrize("normalized", [False, True])
def test_istft_undoes_stft(x, normalized):
    is_complex = x.dtype.kind == "c"
    options = {"win_length": 6, "window": to_tensor(WINDOW), "normalized": normalized}
    spectrum = to_tensor(x).stft(8, **options)
    options |= {"onesided": not is_complex, "return_complex": is_complex}
    check_values(spectrum.istft(8, **options), x)
    check_values(spectrum.istft(8, length=20, **options), x[..., :20])
    check_derivatives(lambda s: s.istft(8, **options), spectrum.numpy())


def test_frames_and_their_sum():
    x = paddle.arange(7)
    assert signal.frame(x, 3, 2, 0).tolist() == [[0, 1, 2], [2, 3, 4], [4, 5, 6]]
    assert signal.frame(x[None], 2, 5).tolist() == [[[0, 5], [1, 6]]]
    for axis in (0, -1):
        total = signal.overlap_add(signal.frame(x, 3, 2, axis), 2, axis)
        assert total.tolist() == [0, 1, 4, 3, 8, 5, 6]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fft.fft(x, norm="both"), "norm must be"),
        (lambda x: fft.fft(x, 0), "at least one point"),
        (lambda x: fft.fftn(x, axes=[0, 0]), "distinct axes"),
        (lambda x: fft.fft2(x, axes=[0]), "two axes"),
        (lambda x: fft.rfft(x * 1j), "real tensor"),
        (lambda x: x.stft(64), "too short"),
        (lambda x: (x * 1j).stft(8, onesided=True), "one-sided"),
        (lambda x: x.stft(8).istft(8, window=paddle.zeros([8])), "no weight"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(to_tensor(SIGNAL))


def test_frequencies_are_never_truncated():
    assert paddle.fft.rfftfreq(4, dtype="int64").tolist() == [0, 0.25, 0.5]
