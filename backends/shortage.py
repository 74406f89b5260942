"""The error for a device without enough free memory, and advice that suits the command."""

from collections.abc import Iterator
from contextlib import contextmanager

from trainnet.common.errors import InputError

LOWER_BATCH = "lower `train.batch_size`"


class DeviceFullError(InputError):
    """The device has too little free memory.

    `shrink` says how to need less, and `make_room` how to have more. Both have defaults, since
    Python rebuilds an error from its message when a worker process returns it.
    """

    def __init__(self, message: str, shrink: str | None = None, make_room: str = "") -> None:
        super().__init__(message, help=f"{shrink}; or {make_room}" if shrink else make_room)
        self.shrink = shrink
        self.make_room = make_room


@contextmanager
def batch_advice(instead: str | None) -> Iterator[None]:
    """Replace the advice to lower `train.batch_size`, in a command that cannot change it."""
    try:
        yield
    except DeviceFullError as error:
        if error.shrink and error.shrink.startswith(LOWER_BATCH):
            raise DeviceFullError(str(error), instead, error.make_room) from error
        raise
