"""Sounds become log-mel spectrograms, whatever their rate, format and length."""

from pathlib import Path

import numpy as np
import soundfile
from numpy.testing import assert_allclose

import trainnet
from tests.support.media import glide
from tests.support.tables import predicted
from trainnet.data.media.sounds import spectrogram
from trainnet.netcfg.sections.data import SoundsSpec

SPEC = SoundsSpec(source="sounds", path="-", max_frequency=4000)


def test_a_tone_lies_in_its_band_at_every_rate_and_in_every_format(tmp_path):
    found = []
    for name, rate, channels in (("a.wav", 8000, 1), ("b.wav", 44100, 2), ("c.flac", 22050, 1)):
        tone = 0.5 * np.sin(2 * np.pi * 1000 * np.arange(rate // 2) / rate)
        soundfile.write(tmp_path / name, np.tile(tone[:, None], channels), rate)
        found.append(spectrogram(tmp_path / name, SPEC))
    assert {frames.shape for frames in found} == {(50, 40)}
    mels = np.linspace(*2595 * np.log10(1 + np.array([20, 4000]) / 700), 42)
    middles = 700 * (10 ** (mels / 2595) - 1)
    band = np.abs(middles[1:-1] - 1000).argmin()
    assert (found[0][5:-5].argmax(1) == band).all()
    power = 10 ** (found[0][25] / 10) @ (middles[2:] - middles[:-2]) / 2
    assert_allclose(2 * power, 0.5**2 / 2, rtol=0.05)  # both halves of the spectrum
    for frames in found[1:]:
        assert_allclose(
            frames[5:-5, band - 1 : band + 2], found[0][5:-5, band - 1 : band + 2], atol=1
        )


def test_a_folder_of_sounds_trains_from_init(cli):
    random = np.random.default_rng(0)
    for name in ("falls", "rises"):
        Path("sounds", name).mkdir(parents=True)
        for number in range(20):
            rate = (8000, 16000)[number % 2]
            soundfile.write(
                f"sounds/{name}/{number}.wav", glide(random, rate, name == "rises"), rate
            )
    Path("sounds/rises/cut.wav").write_bytes(b"RIFF")
    soundfile.write("sounds/rises/empty.wav", [], 8000)
    assert "cannot read 2 sounds" in cli("init", "sounds", status=2).err
    choices = cli("init", "sounds", "--set", "data.missing=drop", "--json").json["choices"]
    assert choices["max_frequency"].startswith("4000")
    shown = cli("init", "sounds", "--set", "data.missing=drop", "-o", "shown.yaml").out
    assert "max_frequency 4000" in shown
    assert "split: {validation: 0}" in Path("net.yaml").read_text(encoding="utf-8")  # six are few
    cli("train", "net.yaml", "--epochs", 15, "--members", 2, "--out", "run")
    for name in ("falls", "rises"):
        soundfile.write(f"{name}.wav", glide(random, 44100, name == "rises"), 44100)
    assert list(predicted(cli("predict", "run", "rises.wav")).label) == ["rises"]
    assert list(trainnet.load("run").predict(["falls.wav", "rises.wav"]).label) == [
        "falls",
        "rises",
    ]
    soundfile.write("dull.wav", glide(random, 4000, True), 4000)
    assert "hears up to 4,000 Hz" in cli("predict", "run", "dull.wav").err
