"""How a training run tells its caller what happens."""

from pathlib import Path

from trainnet.common.listener import Listener
from trainnet.training.batches import RunLength


class TrainingListener(Listener):
    """Hears how a run goes, and can ask it to stop. This base class ignores everything."""

    wants_stop = False

    def shared(self, ranks: int, rows: int, route: str) -> None: ...

    def resumed(self, step: int) -> None:
        """A run goes on from `step`. This call comes before `started`."""

    def started(self, run_length: RunLength, folder: Path) -> None: ...

    def stepped(self, step: int, samples: int, loss: float) -> None: ...

    def epoch_ended(self, row: dict[str, float], is_best: bool) -> None: ...
