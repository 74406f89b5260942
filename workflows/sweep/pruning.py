"""Decides when a trial has fallen behind the others."""

from statistics import median

from optuna import Study
from optuna.pruners import BasePruner
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

_LEAST_RIVALS = 5
_EVERY_EPOCH_UNTIL = 20  # later, every tenth is compared: each report waits for the disk


def is_compared(epoch: int, epochs: int) -> bool:
    """Say whether a trial may be pruned at this epoch. Early epochs say little about the last."""
    is_early = epoch < min(epochs / 5, 5)
    return not is_early and epoch < epochs and (epoch <= _EVERY_EPOCH_UNTIL or epoch % 10 == 0)


class RivalsPruner(BasePruner):
    """Optuna's median rule, in which a running trial counts too once it has come as far."""

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        epoch = trial.last_step
        assert epoch is not None
        others = study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.RUNNING))
        rivals = [
            other.intermediate_values
            for other in others
            if other.number != trial.number
            and (other.state == TrialState.COMPLETE or epoch in other.intermediate_values)
        ]
        values = [by_epoch[epoch] for by_epoch in rivals if epoch in by_epoch]
        if len(rivals) < _LEAST_RIVALS or not values:
            return False
        lead = trial.intermediate_values[epoch] - median(values)
        return lead < 0 if study.direction == StudyDirection.MAXIMIZE else lead > 0
