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
    module = _MODULES[extra]  # pip knows each by the same name
    if not find_spec(module):
        advice = f'run `pip install {module}`, or `pip install ".[{extra}]"` in trainnet\'s folder'
        raise kind(f"{user} needs {module}, which is not installed", help=advice)
