"""Reads and writes the model file, which holds the weights and all that is needed to use them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from trainnet.common import machine
from trainnet.common.errors import ConfigError, ModelFileError, Source, warning
from trainnet.common.listener import Listener
from trainnet.common.wording import listing
from trainnet.data.columns import Columns, with_tuples
from trainnet.data.dataset import Fingerprint
from trainnet.data.new_data import NewData
from trainnet.data.samples import Band, Scalers, autoencoder_scaler
from trainnet.data.scaling import Scaler
from trainnet.models import tensor_file
from trainnet.models.engine import State
from trainnet.models.migrations import SERIES_SCALES, upgraded
from trainnet.netcfg.config import Config
from trainnet.netcfg.draft import Draft, parse_draft
from trainnet.netcfg.parsing.overrides import Override
from trainnet.netcfg.resolving import resolve
from trainnet.netcfg.sections.data import DataFacts, FileSpec
from trainnet.netcfg.sections.table_format import TableFormat

MODEL_FILE = "model.safetensors"
FRAME_FILE = "dataframe.csv"  # beside the model file, if the run trained on a DataFrame
FOLDS_FILE = "folds.json"  # what `evaluate` leaves in place of a model
VERSIONS = {"model": 2, "checkpoint": 2}
_SCORED = ".scored."


@dataclass(frozen=True)
class Model:
    """The contents of a model file."""

    config: Config
    scalers: Scalers
    state: State
    origin: str  # the config file that it was trained from
    fingerprint: Fingerprint  # of the data that it was trained on
    columns: Columns | None  # when that was a table
    batch: int  # as it trained, which is less than the config's with few samples
    members: tuple["Model", ...] = ()  # of an ensemble, whose own `state` is empty
    scored: "Model | None" = None  # of a refitted model: the one that never saw the test rows

    @property
    def for_scoring(self) -> "Model":
        return self.scored or self

    @property
    def parameter_count(self) -> int:
        """Return the number of parameters, which for an ensemble is that of all its members."""
        return sum(network.config.parameter_count for network in self.members or [self])

    @property
    def new_data(self) -> NewData:
        return NewData(self.config, self.columns, self.scalers.inputs, machine.free_memory())

    def header(self, kind: str) -> dict[str, Any]:
        header = self._own_header(kind)
        if self.members:  # each has only the fields in which it differs
            fields = (member._own_header(kind).items() for member in self.members)
            header["members"] = [{k: v for k, v in own if v != header[k]} for own in fields]
        if self.scored:
            header["scored"] = self.scored.header(kind)
        return header

    def _own_header(self, kind: str) -> dict[str, Any]:
        assert self.config.facts
        # An autoencoder's would repeat the inputs' scaler for every pixel.
        scalers = replace(self.scalers, targets=None) if self.config.reconstructs else self.scalers
        return {
            "format": kind,
            "version": VERSIONS[kind],
            "config": self.config.to_yaml(),
            "origin": self.origin,
            "data": asdict(self.config.facts),
            "fingerprint": self.fingerprint,
            "columns": self.columns and self.columns.to_json(),
            "batch": self.batch,
            "scalers": asdict(scalers),
        }

    def tensors(self) -> State:
        """Return the weights, and the other arrays under names that start with a dot."""
        tensors = dict(self.state)
        if self.columns and self.columns.series:
            tensors[SERIES_SCALES] = self.columns.series.values
        for place, member in enumerate(self.members):
            own = member.state if member.columns == self.columns else member.tensors()
            tensors |= as_member(own, place)
        if self.scored:
            tensors |= {_SCORED + name: values for name, values in self.scored.tensors().items()}
        return tensors

    def to_bytes(self) -> bytes:
        return tensor_file.to_bytes(self.tensors(), self.header("model"))


def as_member(tensors: State, place: int) -> State:
    """Name tensors as those of the member at this place in an ensemble's file."""
    return {f".member.{place}.{name}": values for name, values in tensors.items()}


def of_member(tensors: State, place: int) -> State:
    """Pick one member's tensors out of an ensemble's, under the names that they have alone."""
    return _under(f".member.{place}.", tensors)


def _under(prefix: str, tensors: State) -> State:
    return {name.removeprefix(prefix): v for name, v in tensors.items() if name.startswith(prefix)}


def read_contents(path: Path) -> tuple[State, dict[str, Any] | None]:
    """Read a file's tensors and header, in the current format whichever version wrote them.

    The header is None if another program wrote the file.
    """
    tensors, header = tensor_file.load(path, VERSIONS)
    return upgraded(tensors, header) if header else (tensors, None)


def model_path(path: Path) -> Path:
    """Return the model file of a run folder, or `path` itself if it is no folder."""
    return path / MODEL_FILE if path.is_dir() else path


def load_model(path: Path) -> Model:
    if path.is_dir() and not model_path(path).exists():
        message = f"the folder {path} holds no {MODEL_FILE}"
        raise ModelFileError(message, help=_way_to_a_model(path), file=path)
    path = model_path(path)
    if path.suffix.lower() in (".yaml", ".yml"):
        raise ModelFileError(
            f"{path} is a config, not a model",
            help=f"train it with `trainnet train {path}`, then give the run folder",
            file=path,
        )
    tensors, header = read_contents(path)
    if header is None:
        raise ModelFileError(
            f"{path} holds tensors, but no trainnet config",
            help=f"start from them with `trainnet train CONFIG --weights {path}`",
            file=path,
        )
    return model_of(path, tensors, header)


def runs_within(folder: Path) -> list[Path]:
    """Return the runs that lie directly in a folder, as a sweep's winners do."""
    return sorted(file.parent for file in folder.glob(f"*/{MODEL_FILE}"))


def _way_to_a_model(folder: Path) -> str:
    if (folder / FOLDS_FILE).exists():
        return "`evaluate` keeps only scores; `trainnet train CONFIG` makes a model"
    if runs := runs_within(folder):
        return f"give a run inside it: {listing([str(run) for run in runs], 4)}"
    return "if it is a run, it stopped before its first save: `trainnet resume` it"


def wants_refit(config: Config) -> bool:
    """Tell whether a config asks for a second training, and leaves rows out of its first."""
    split = config.data.split if config.data and config.train.refit else None
    return bool(split and (split.train or split.validation or split.test))


def load_to_predict(path: Path, listener: Listener) -> Model:
    """Load a model, and warn if it still lacks the refit that its config asks for."""
    model = load_model(path)
    if wants_refit(model.config):
        message = f"{path} has not been trained again on every row, so its first model is used"
        listener.warned(warning("train.refit", message, "finish it with `trainnet resume`"))
    return model


def reading_as(model: Model, settings: Sequence[str]) -> Model:
    """Return the model with the `--set` keys that change how a table is read."""
    overrides = list(map(Override.of_setting, settings))
    allowed = [f"data.{key}" for key in TableFormat.config_keys()]
    wrong = [item.key for item in overrides if item.key not in allowed]
    if wrong:
        advice = f"these say how to read the file: {listing(allowed)}"
        raise ConfigError(f"`{wrong[0]}` cannot change once a model is trained", help=advice)
    if not overrides:
        return model
    if isinstance(model.config.data, FileSpec):  # `model_of` may have found it in a new place
        overrides.append(Override.of_path("data.path", Path(model.config.data.path)))
    draft = parse_draft(model.config.draft.source, overrides)
    return replace(model, config=resolve(draft, model.config.facts))


def frame_in(folder: Path, draft: Draft) -> Path | None:
    """Return the saved DataFrame that a run in `folder` trained on. It moves with the folder."""
    is_of_frame = isinstance(draft.data, FileSpec) and Path(draft.data.path).name == FRAME_FILE
    return folder / FRAME_FILE if is_of_frame and (folder / FRAME_FILE).is_file() else None


def model_of(path: Path, tensors: State, header: dict[str, Any]) -> Model:
    model = _lone_model(path, tensors, header)
    members = []
    for place, fields in enumerate(header.get("members", ())):
        own = of_member(tensors, place)
        if "columns" in fields or SERIES_SCALES in own:
            members.append(_lone_model(path, own, header | fields))
        else:
            member = _lone_model(path, own, header | fields | {"columns": None})
            members.append(replace(member, columns=model.columns))
    scored = header.get("scored") and model_of(path, _under(_SCORED, tensors), header["scored"])
    return replace(model, members=tuple(members), scored=scored)


def _lone_model(path: Path, tensors: State, header: dict[str, Any]) -> Model:
    draft = parse_draft(Source(f"{path} (its config)", header["config"]))
    frame = frame_in(path.parent, draft)
    if frame:
        draft = parse_draft(draft.source, [Override.of_path("data.path", frame)])
    config = resolve(draft, DataFacts(**with_tuples(header["data"])))
    inputs, targets = (header["scalers"][key] for key in ("inputs", "targets"))
    band = header["scalers"].get("band")
    scalers = Scalers(
        Scaler(**with_tuples(inputs)),
        targets and Scaler(**with_tuples(targets)),
        header["scalers"]["series_spread"],
        tuple(header["scalers"].get("class_weights", ())),
        Band(**with_tuples(band)) if band else None,
    )
    if config.reconstructs:
        scalers = replace(scalers, targets=autoencoder_scaler(scalers.inputs, config))
    columns = header["columns"] and Columns.of_json(header["columns"], tensors.get(SERIES_SCALES))
    origin = header["origin"]
    fingerprint = header["fingerprint"]
    return Model(
        config, scalers, weights_in(tensors), origin, fingerprint, columns, header["batch"]
    )


def member_weights(path: Path, member: int) -> State:
    """Read a file's weights. Those of an ensemble go to the members of a new run in turn."""
    tensors, header = read_contents(path)
    if header and "members" in header:
        tensors = of_member(tensors, member % len(header["members"]))
    return weights_in(tensors)


def weights_in(tensors: State) -> State:
    """Keep only the layers' weights.

    A file's other tensors are named `.role.name`, and no layer's name starts with a dot.
    """
    return {
        name: values
        for name, values in tensors.items()
        if not name.startswith(".") and name.rpartition(".")[2] != "num_batches_tracked"
    }
