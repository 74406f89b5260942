"""How slow work tells its caller what happens, since only the command line may print."""

from trainnet.common.errors import Diagnostic


class Listener:
    """A listener is told of downloads and warnings. This base class ignores them."""

    def fetching(self, place: str) -> None: ...

    def warned(self, warning: Diagnostic) -> None: ...

    def doubted_inputs(self, warning: Diagnostic) -> None:
        """A model was given inputs unlike its training's, so its predictions may be wrong."""
        self.warned(warning)
