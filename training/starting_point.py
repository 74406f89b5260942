"""Works out what a run starts from: its scalers, and the weights that are not drawn at random."""

from dataclasses import dataclass
from pathlib import Path

from trainnet.common.errors import Diagnostic
from trainnet.common.listener import Listener
from trainnet.common.wording import comma_list, counted
from trainnet.models.engine import State
from trainnet.models.model_file import Model
from trainnet.models.weights import read_weights
from trainnet.training.checkpoint import Checkpoint
from trainnet.training.job import Job
from trainnet.training.shared_samples import scalers_of


@dataclass(frozen=True)
class StartingPoint:
    """The part of a run's first state that comes from its data and its files."""

    template: Model  # all of the model file but its tensors
    weights: State  # a tensor that is not here is drawn from the seed


def starting_point(job: Job, listener: Listener, checkpoint: Checkpoint | None) -> StartingPoint:
    """Take the scalers and weights from the checkpoint, or fit and read them for a new run."""
    config = job.config
    dataset = job.require_data()
    weights: State = {}
    warnings: list[Diagnostic] = []
    if (source := config.train.weights) and not checkpoint:
        weights, warnings = read_weights(Path(source), job.plan.parameters, listener, job.member)
    if checkpoint:
        weights = checkpoint.model.state
        scalers = checkpoint.model.scalers
        origin = checkpoint.model.origin
    else:
        scalers = scalers_of(job)
        origin = str(Path(config.draft.source.name).resolve())
    template = Model(
        config, scalers, {}, origin, dataset.fingerprint, dataset.main.columns, job.plan.batch
    )
    if not checkpoint:
        for warning in (*warnings, *_constant_input_warnings(template)):
            listener.warned(warning)
    return StartingPoint(template, weights)


def _constant_input_warnings(model: Model) -> list[Diagnostic]:
    deviations = model.scalers.inputs.deviation
    constant = [at for at, deviation in enumerate(deviations) if not deviation]
    if not constant or (model.config.data and model.config.data.normalize == "none"):
        return []
    if model.columns and len(model.columns.inputs) == len(deviations):
        names = [str(model.columns.inputs[at]) for at in constant]
    else:
        names = [str(at) for at in constant]
    message = f"constant in training: {counted(len(names), 'input')} ({comma_list(names, 8)})"
    advice = "the network can learn nothing from them"
    return [Diagnostic(message, advice, "data", severity="warning")]
