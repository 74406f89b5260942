"""The error for a device without enough free memory, and advice that suits the command."""

from collections.abc import Iterator
from contextlib import contextmanager

from trainnet.common.errors import InputError

LOWER_BATCH = "lower `train.batch_size`"


class DeviceFullError(InputError):
    """`shrink` says how to need less, and `make_room` how to have more. Both have defaults, since
    Python rebuilds an error from its message when a worker process returns it."""

    def __init__(self, message: str, shrink: str | None = None, make_room: str = "") -> None:
        super().__init__(message, help=f"{shrink}; or {make_room}" if shrink else make_room)
        self.shrink, self.make_room = shrink, make_room


@contextmanager
def batch_advice(instead: str | None) -> Iterator[None]:
    """For a command that cannot change `train.batch_size`."""
    try:
        yield
    except DeviceFullError as error:
        if error.shrink and error.shrink.startswith(LOWER_BATCH):
            raise DeviceFullError(str(error), instead, error.make_room) from error
        raise
