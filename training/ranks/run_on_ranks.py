"""Gives each process of a launcher its part in a run."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from trainnet.backends.interface import Backend
from trainnet.training.ranks import launcher

if TYPE_CHECKING:
    from trainnet.training.ranks.roles import Leader


def run_on_ranks(
    work: Callable[["Leader | None"], None], open_backend: Callable[[], Backend]
) -> None:
    """Do `work` on the first rank, while any other ranks help with its training steps."""
    place = launcher.place()
    if place.size == 1:
        work(None)
        return
    from trainnet.training.ranks import roles
    from trainnet.training.ranks.communicator import Communicator

    communicator = Communicator(place)
    if communicator.rank:
        roles.follow(communicator, open_backend)
    else:
        with roles.leading(communicator) as leader:
            work(leader)
