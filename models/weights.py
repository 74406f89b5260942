"""Reads the tensors that `train.weights` starts a run from.

trainnet or PyTorch may have saved them, in a file or on Hugging Face.
"""

from pathlib import Path

import numpy as np

from trainnet.common.errors import Diagnostic, ModelFileError, note
from trainnet.common.listener import Listener
from trainnet.common.wording import listing
from trainnet.data.raw_data import LARGEST
from trainnet.models import hub
from trainnet.models.engine import State
from trainnet.models.model_file import member_weights, model_path
from trainnet.netcfg.sections.top_level import as_written
from trainnet.network.parameters import Parameter

_PICKLE_SUFFIXES = (".pth", ".pt", ".bin", ".ckpt", ".pkl")


def read_weights(
    weights: Path, parameters: tuple[Parameter, ...], listener: Listener, member: int = 0
) -> tuple[State, list[Diagnostic]]:
    """Return the tensors that match `parameters`, and remarks on those that do not.

    A trained layer is left out, so that it starts afresh, if the file lacks it altogether. So is a
    last layer with another number of outputs. `listener` is told of a download.
    """
    origin = as_written(model_path(weights))
    state = _tensors_in(model_path(hub.local_file(weights, listener.fetching)), member)
    wanted = {parameter.name: parameter for parameter in parameters}
    unused = [name for name in state if name not in wanted]
    missing = [name for name in wanted if name not in state]
    resized = _resized_last_layer(state, parameters)
    found = {_layer(name) for name in wanted if name in state}
    may_lack = {_layer(p.name) for p in parameters if p.is_trained} - found if found else set()
    for name, parameter in wanted.items():
        if parameter in resized or (name in missing and _layer(name) in may_lack):
            continue
        if name in missing:
            raise ModelFileError(
                f"{origin} has no tensor `{name}`",
                help=f"a tensor is named after its layer; the file has {_some(list(state))}",
                file=origin,
            )
        _require_usable(origin, state, parameter)
    remarks = [
        Diagnostic(f"{origin} {what}: {_some(names)}", file=origin, severity="warning")
        for what, names in (
            ("lacks tensors, which start afresh", missing),
            ("has tensors that the network does not use", unused),
        )
        if names
    ]
    if resized:
        last = resized[0]
        sizes = f"{last.shape[0]:,} outputs here, and {len(state[last.name]):,} in {origin}"
        remarks.append(
            note(f"the last layer, `{_layer(last.name)}`, starts afresh: it has {sizes}")
        )
    kept = [p.name for p in parameters if p.name in state and p not in resized]
    return {name: state[name] for name in kept}, remarks


def _tensors_in(path: Path, member: int) -> State:
    try:
        return member_weights(path, member)
    except ModelFileError as error:
        if path.suffix.lower() not in _PICKLE_SUFFIXES or not path.is_file():
            raise
        new = path.with_suffix(".safetensors").as_posix()
        raise ModelFileError(
            f"{path} is no safetensors file. PyTorch saves a pickle, which can run code, so "
            "trainnet never opens one",
            help="convert it in Python: `import torch, safetensors.torch as st; "
            f"st.save_file(torch.load({path.as_posix()!r}, weights_only=True), {new!r})`",
            file=path,
        ) from error


def _resized_last_layer(state: State, parameters: tuple[Parameter, ...]) -> list[Parameter]:
    """Return the last layer's tensors that the file has, if they differ only in their outputs.

    A frozen layer cannot start afresh, and a network's only layer would leave nothing to load.
    """
    last = _layer(parameters[-1].name) if parameters else ""
    own = [p for p in parameters if _layer(p.name) == last and p.name in state]
    is_resized = all(
        p.is_trained
        and state[p.name].ndim == len(p.shape)
        and state[p.name].shape[1:] == p.shape[1:]
        and len(state[p.name]) != p.shape[0]
        for p in own
    )
    has_others = any(p.name in state for p in parameters if p not in own)
    return own if is_resized and has_others else []


def _require_usable(origin: str, state: State, parameter: Parameter) -> None:
    name = parameter.name
    if state[name].shape != parameter.shape:
        raise ModelFileError(
            f"`{name}` is {list(state[name].shape)} in {origin}, but the network needs "
            f"{list(parameter.shape)}",
            help="change the layer to fit, or give it another `name` so that it starts afresh",
            file=origin,
        )
    if not (np.abs(state[name].astype(np.float64)) <= LARGEST).all():
        message = f"`{name}` in {origin} holds values that are not finite in float32"
        raise ModelFileError(message, file=origin)


def _layer(tensor_name: str) -> str:
    return tensor_name.rpartition(".")[0]


def _some(names: list[str]) -> str:
    return listing(names, 8) or "none"
