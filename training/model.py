"""The model file: tensors, with all that is needed to use them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from trainnet.backends.native import host
from trainnet.data.columns import Columns
from trainnet.data.dataset import Fingerprint
from trainnet.data.new_data import NewData
from trainnet.data.recording import LARGEST
from trainnet.data.samples import Scalers
from trainnet.data.scaling import Scaler
from trainnet.netcfg import hints
from trainnet.netcfg.config import Config, resolve
from trainnet.netcfg.draft import parse_draft
from trainnet.netcfg.errors import ConfigError, Diagnostic, ModelFileError, Source
from trainnet.netcfg.overrides import Override
from trainnet.netcfg.sources import DataFacts
from trainnet.netcfg.tables import TableFormat
from trainnet.network.parameters import Parameter
from trainnet.training import storage
from trainnet.training.engine import State

MODEL_FILE = "model.safetensors"
VERSIONS = {"model": 1, "checkpoint": 1}


@dataclass(frozen=True)
class Model:
    config: Config
    scalers: Scalers
    state: State
    origin: str  # the config file that it was trained from
    fingerprint: Fingerprint  # of the data that it was trained on
    columns: Columns | None  # when that was a table
    batch: int  # as it trained, which is less than the config's with few samples

    @property
    def new_data(self) -> NewData:
        return NewData(self.config, self.columns, self.scalers.inputs, host.free_memory())

    def header(self, kind: str) -> dict[str, Any]:
        assert self.config.facts
        return {
            "format": kind,
            "version": VERSIONS[kind],
            "config": self.config.to_yaml(),
            "origin": self.origin,
            "data": asdict(self.config.facts),
            "fingerprint": self.fingerprint,
            "columns": self.columns and asdict(self.columns),
            "batch": self.batch,
            "scalers": asdict(self.scalers),
        }

    def to_bytes(self) -> bytes:
        return storage.sealed(self.state, self.header("model"))


def model_path(path: Path) -> Path:
    """A run folder stands for the model in it."""
    return path / MODEL_FILE if path.is_dir() else path


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}


def load_model(path: Path) -> Model:
    if path.is_dir() and not model_path(path).exists():
        raise ModelFileError(
            f"the folder {path} holds no {MODEL_FILE}",
            help="if it is a run, it stopped before its first save: `trainnet resume` it",
            file=path,
        )
    path = model_path(path)
    if path.suffix.lower() in (".yaml", ".yml"):
        raise ModelFileError(
            f"{path} is a config, not a model",
            help=f"train it with `trainnet train {path}`, then give the run folder",
            file=path,
        )
    tensors, header = storage.load(path, VERSIONS)
    if header is None:
        raise ModelFileError(
            f"{path} holds tensors, but no trainnet config",
            help=f"start from them with `trainnet train CONFIG --weights {path}`",
            file=path,
        )
    return model_of(path, tensors, header)


def reading_as(model: Model, settings: Sequence[str]) -> Model:
    """With other keys for reading a file, from `--set`."""
    overrides = list(map(Override.of_setting, settings))
    allowed = [f"data.{key}" for key in TableFormat.config_keys()]
    if wrong := [item.key for item in overrides if item.key not in allowed]:
        advice = f"these say how to read the file: {hints.listing(allowed)}"
        raise ConfigError(f"`{wrong[0]}` cannot change once a model is trained", help=advice)
    if not overrides:
        return model
    draft = parse_draft(model.config.draft.source, overrides)
    return replace(model, config=resolve(draft, model.config.facts))


def model_of(path: Path, tensors: State, header: dict[str, Any]) -> Model:
    draft = parse_draft(Source(f"{path} (its config)", header["config"]))
    config = resolve(draft, DataFacts(**_tuples(header["data"])))
    inputs, targets = (header["scalers"][key] for key in ("inputs", "targets"))
    scalers = Scalers(
        Scaler(**_tuples(inputs)),
        targets and Scaler(**_tuples(targets)),
        header["scalers"]["series_spread"],
    )
    columns = header["columns"] and Columns.of_json(header["columns"])
    origin, fingerprint = header["origin"], header["fingerprint"]
    return Model(config, scalers, _weights(tensors), origin, fingerprint, columns, header["batch"])


def _weights(tensors: State) -> State:
    """A checkpoint's other tensors are named `.role.name`, which no layer's can be."""
    return {
        name: values
        for name, values in tensors.items()
        if not name.startswith(".") and name.rpartition(".")[2] != "num_batches_tracked"
    }


def read_weights(path: Path, parameters: tuple[Parameter, ...]) -> tuple[State, list[Diagnostic]]:
    """Tensors to start from. A layer that the file lacks altogether starts afresh."""
    path = model_path(path)
    state = _weights(storage.load(path, VERSIONS)[0])
    wanted = {parameter.name: parameter for parameter in parameters}
    unused = [name for name in state if name not in wanted]
    missing = [name for name in wanted if name not in state]
    found = {_layer(name) for name in wanted if name in state}
    may_lack = {_layer(p.name) for p in parameters if p.is_trained} - found if found else set()
    for name, parameter in wanted.items():
        if name in missing:
            if _layer(name) in may_lack:
                continue
            raise ModelFileError(
                f"{path} has no tensor `{name}`",
                help=f"a tensor is named after its layer; the file has {_some(list(state))}",
                file=path,
            )
        if state[name].shape != parameter.shape:
            raise ModelFileError(
                f"`{name}` is {list(state[name].shape)} in {path}, but the network needs "
                f"{list(parameter.shape)}",
                help="change the layer to fit, or give it another `name` so that it starts afresh",
                file=path,
            )
        if not (np.abs(state[name].astype(np.float64)) <= LARGEST).all():
            message = f"`{name}` in {path} holds values that are not finite in float32"
            raise ModelFileError(message, file=path)
    notes = [
        Diagnostic(f"{path} {what}: {_some(names)}", file=str(path), severity="warning")
        for what, names in (
            ("lacks tensors, which start afresh", missing),
            ("has tensors that the network does not use", unused),
        )
        if names
    ]
    return {name: state[name] for name in wanted if name in state}, notes


def _layer(tensor_name: str) -> str:
    return tensor_name.rpartition(".")[0]


def _some(names: list[str]) -> str:
    return hints.listing(names, 8) or "none"
