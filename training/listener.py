"""How work that takes long tells its caller what happens, since only the fronts may speak."""

from pathlib import Path

from trainnet.netcfg.errors import Diagnostic
from trainnet.training.batches import Course


class Listener:
    """Hears how a run goes. This one says nothing."""

    wants_stop = False

    def fetching(self, place: str) -> None: ...

    def warned(self, warning: Diagnostic) -> None: ...

    def shared(self, ranks: int, rows: int, route: str) -> None: ...

    def resumed(self, step: int) -> None:
        """Comes before `started`."""

    def started(self, course: Course, folder: Path) -> None: ...

    def stepped(self, step: int, samples: int, loss: float) -> None: ...

    def epoch_ended(self, row: dict[str, float], is_best: bool) -> None: ...
