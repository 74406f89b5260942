"""Decodes sounds as log-mel spectrograms: a sequence of frames, each of the power in some bands.

A frame has the same duration, and a band the same frequencies, at every sample rate. So sounds of
different rates need no resampling.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import soundfile

from trainnet.common.arithmetic import ceil_div
from trainnet.common.errors import DataError, Diagnostic, warning
from trainnet.common.wording import counted
from trainnet.data.raw_data import LARGEST, Array
from trainnet.netcfg.sections.data import SoundsSpec

FRAMES_PER_SECOND = 100
_FRAME_SECONDS = 0.025
_HIGHEST = 8000  # hertz, by default; speech has little above it
_LOWEST = 20
_RATES = range(1000, 768_001)
_SILENCE = 1e-13  # power per hertz; about that of the rounding of 16-bit samples
_BLOCK = 1024  # frames that are transformed at once


@dataclass(frozen=True)
class Header:
    rate: int  # samples in a second
    seconds: float


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    """Open a sound and read its header. Errors in decoding the rest become data errors too."""
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            if sound.samplerate not in _RATES:
                limits = f"{_RATES.start:,} to {_RATES.stop - 1:,}"
                raise _unusable(path, f"its rate of {sound.samplerate:,} Hz is outside {limits}")
            yield sound
    except (OSError, soundfile.SoundFileError) as error:
        reason = getattr(error, "strerror", None) or "it is cut off, damaged or of another kind"
        raise _unusable(path, reason) from error


def _unusable(path: Path, reason: str) -> DataError:
    advice = "trainnet reads WAV, FLAC, Ogg, MP3 and AIFF"
    return DataError(f"cannot read the sound {path}: {reason}", help=advice, file=path)


def read_headers(files: Sequence[Path]) -> dict[Path, Header]:
    """Return the header of each file that has one. Damaged files are reported when decoded."""
    headers = {}
    for file in files:
        with suppress(DataError), _opened(file) as sound:
            headers[file] = Header(sound.samplerate, sound.frames / sound.samplerate)
    return headers


def settled(spec: SoundsSpec, headers: dict[Path, Header]) -> tuple[SoundsSpec, list[Diagnostic]]:
    """Fill in `max_frequency`, and warn of sounds that lack its frequencies or are cut short."""
    held = [header.rate // 2 for header in headers.values()]
    highest = spec.max_frequency or min([*held, _HIGHEST])
    found = []
    if dull := [file for file, header in headers.items() if header.rate // 2 < highest]:
        message = (
            f"the model hears up to {highest:,} Hz, which is more than the sample rate of "
            f"{counted(len(dull), 'sound')} can hold, such as {dull[0]}"
        )
        advice = f"record at {2 * highest:,} Hz, or train with a lower `data.max_frequency`"
        found.append(warning("data.max_frequency", message, advice))
    if long := [file for file, header in headers.items() if header.seconds > spec.max_seconds]:
        what = f"{spec.max_seconds:g} s of {counted(len(long), 'sound')}"
        message = f"kept only the first {what}, such as {long[0]}"
        found.append(warning("data.max_seconds", message, "training sets `data.max_seconds`"))
    return spec.model_copy(update={"max_frequency": highest}), found


def frame_count(seconds: float, spec: SoundsSpec) -> int:
    """Return the most frames that a sound of this duration can give."""
    return int(min(seconds, spec.max_seconds) * FRAMES_PER_SECOND) + 2


def spectrogram(path: Path, spec: SoundsSpec) -> Array:
    """Return a sound as [frames, bands], in decibels. Its channels are averaged."""
    assert spec.max_frequency
    with _opened(path) as sound:
        rate = sound.samplerate
        count = min(sound.frames, round(spec.max_seconds * rate))
        samples = sound.read(count, "float32", always_2d=True).mean(1, dtype=np.float64)
    if not len(samples) or not (np.abs(samples) <= LARGEST).all():
        raise _unusable(
            path, "some of its values are not finite" if len(samples) else "it is empty"
        )
    width = round(_FRAME_SECONDS * rate)
    window = np.hanning(width + 1)[:-1]
    padded = np.pad(samples - samples.mean(), (width // 2, width))
    frames = np.lib.stride_tricks.sliding_window_view(padded, width)
    starts = np.arange(ceil_div(len(samples) * FRAMES_PER_SECOND, rate)) * rate // FRAMES_PER_SECOND
    size = 1 << (2 * width - 1).bit_length()  # so fine that the narrowest band has bins in it
    bands = _mel_bands(size, rate, spec.bands, spec.max_frequency)
    power = np.concatenate(
        [
            np.abs(np.fft.rfft(frames[starts[at : at + _BLOCK]] * window, size)) ** 2 @ bands
            for at in range(0, len(starts), _BLOCK)
        ]
    )
    decibels: Array = 10 * np.log10(power / (rate * np.sum(window**2)) + _SILENCE)
    # Rounding keeps another machine's last bits from looking like a change of the data.
    rounded: Array = (np.rint(decibels * 8) / 8).astype(np.float32)
    return rounded


@lru_cache(8)
def _mel_bands(size: int, rate: int, count: int, highest: int) -> Array:
    """Return [bins, bands] weights that average a spectrum over triangles, evenly in mels."""
    lowest_mel, highest_mel = np.log1p(np.array([_LOWEST, highest]) / 700)
    edges = 700 * np.expm1(np.linspace(lowest_mel, highest_mel, count + 2))
    frequencies = np.fft.rfftfreq(size, 1 / rate)[:, None]
    reach = np.maximum(np.diff(edges), rate / size)  # no triangle falls between two bins
    offsets = frequencies - edges[1:-1]
    weights = np.maximum(1 - np.maximum(-offsets / reach[:-1], offsets / reach[1:]), 0)
    averaging: Array = weights / np.maximum(weights.sum(0), 1e-9)
    return averaging
