"""The optional libraries, each of which an extra of the package installs."""

from importlib.util import find_spec

from trainnet.common.errors import RunError, TrainnetError

_MODULES = {
    "h5": "h5py",
    "onnx": "onnx",
    "parquet": "pyarrow",
    "sweep": "optuna",
    "tensorboard": "tensorboardX",
    "xlsx": "openpyxl",
}


def require_extra(extra: str, user: str, kind: type[TrainnetError] = RunError) -> None:
    """Raise `kind` unless the extra is installed. `user` names the feature that needs it."""
    if not find_spec(_MODULES[extra]):
        advice = f'in trainnet\'s folder, run `pip install ".[{extra}]"`'
        raise kind(f"{user} needs {_MODULES[extra]}, which is not installed", help=advice)
