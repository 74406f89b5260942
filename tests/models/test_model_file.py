"""The model file: what grows with the data, and the migration from version 1."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.promises.stored import FORMATS, header_of
from trainnet.common.errors import ModelFileError
from trainnet.data.columns import SeriesScales
from trainnet.models import tensor_file
from trainnet.models.model_file import load_model
from trainnet.training.checkpoint import load_checkpoint

VERSION_1 = FORMATS / "1" / "many-series"


def with_series(names, width):
    model = load_model(VERSION_1)
    scales = SeriesScales(tuple(names), np.random.default_rng(0).random((len(names), 2, width)))
    return replace(model, columns=replace(model.columns, series=scales))


def test_version_1_keeps_every_bit_of_its_scales(tmp_path):
    listed = header_of(VERSION_1 / "checkpoint.safetensors")["columns"]["series"]
    saved = tmp_path / "checkpoint.safetensors"
    saved.write_bytes(load_checkpoint(VERSION_1 / "checkpoint.safetensors").to_bytes())
    header = header_of(saved)
    assert (header["version"], header["columns"]["series"]) == (2, list(listed))
    assert load_file(saved)[".series.scales"].tolist() == list(listed.values())
    assert load_checkpoint(saved).model.columns == load_model(VERSION_1).columns


def test_a_hundred_thousand_series_of_26_columns_are_saved(tmp_path):
    model = with_series([f"item {number}" for number in range(100_000)], 26)
    saved = tmp_path / "model.safetensors"
    saved.write_bytes(model.to_bytes())
    loaded = load_model(saved)
    assert loaded.columns == model.columns
    assert loaded.state.keys() == model.state.keys()


def test_a_long_header_moves_into_a_tensor_that_the_checksum_covers(tmp_path, monkeypatch):
    monkeypatch.setattr(tensor_file, "_LONGEST_HEADER", 10_000)
    model = with_series([f'"Łódź" {number}' for number in range(1000)], 1)
    saved = Path(tmp_path, "model.safetensors")
    saved.write_bytes(model.to_bytes())
    assert set(header_of(saved)) == {"format", "version", "checksum"}
    assert load_model(saved).columns == model.columns
    saved.write_bytes(model.to_bytes().replace(b'" 999"', b'" 998"'))
    with pytest.raises(ModelFileError, match="is damaged"):
        load_model(saved)
