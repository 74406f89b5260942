"""Moves a program's launches to other buffers, so that networks of one shape are planned once."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from trainnet.backends.cuda.driver import LoadedLaunch
from trainnet.backends.cuda.launch import BoundKernel, Launch
from trainnet.backends.interface import Buffer
from trainnet.backends.ops import ITEM_BYTES, Op
from trainnet.common.arithmetic import ceil_div

LaunchLists = list[list[LoadedLaunch]]


@dataclass(frozen=True)
class _Place:
    """Where a buffer lies, counted in bytes from the first buffer of its allocation."""

    base: str | int  # a given buffer's name, or the number of the program's own allocation
    offset: int
    size: int
    dtype: str

    def at(self, base: Buffer) -> Buffer:
        return Buffer(base.owner, base.address + self.offset, self.size, self.dtype, base.memory)


class _Bases:
    """The first buffer of each allocation that a program is given."""

    def __init__(self, given: Mapping[str, Buffer]) -> None:
        self.by_memory: dict[int, tuple[str | int, int]] = {}
        for name, buffer in given.items():
            self.by_memory.setdefault(id(buffer.memory), (name, buffer.address))

    def place(self, buffer: Buffer) -> _Place:
        base, address = self.by_memory[id(buffer.memory)]
        return _Place(base, buffer.address - address, buffer.size, buffer.dtype)


def signature(ops: Sequence[Op], given: Mapping[str, Buffer]) -> Hashable:
    """Return a value that is equal for equal ops whose buffers overlap in the same way."""
    texts = tuple((op.layer, op.backward, repr(op)) for op in ops)
    return texts, tuple(map(_Bases(given).place, given.values()))


class Relocatable:
    """A program's launches without their memory. The program's own memory is working space."""

    def __init__(self, lists: LaunchLists, given: Mapping[str, Buffer]) -> None:
        members = [member for _, launch in chain(*lists) for member in launch.members]
        bases = _Bases(given)
        used = [buffer for member in members for buffer in member.buffers.values()]
        self._own_bytes: dict[int, int] = {}
        for buffer in sorted(used, key=lambda buffer: buffer.address):
            bases.by_memory.setdefault(id(buffer.memory), (len(self._own_bytes), buffer.address))
            place = bases.place(buffer)
            if isinstance(place.base, int):
                end = place.offset + buffer.nbytes
                self._own_bytes[place.base] = max(self._own_bytes.get(place.base, 0), end)
        self.nbytes = sum(self._own_bytes.values())
        # For each kernel, in the order of the launches.
        self._places = [
            {name: bases.place(buffer) for name, buffer in member.buffers.items()}
            for member in members
        ]
        self._lists = _rebound(lists, lambda member: replace(member, buffers={}))

    def on(self, given: Mapping[str, Buffer], allocate: Callable[[int], Buffer]) -> LaunchLists:
        """Return the launches on buffers of the same signature, with new working space."""
        bases: dict[str | int, Buffer] = dict(given.items())
        for number, nbytes in self._own_bytes.items():
            bases[number] = allocate(ceil_div(nbytes, ITEM_BYTES["float32"]))
        places = iter(self._places)

        def moved(member: BoundKernel) -> BoundKernel:
            buffers = {name: place.at(bases[place.base]) for name, place in next(places).items()}
            return replace(member, buffers=buffers)

        return _rebound(self._lists, moved)


def _rebound(lists: LaunchLists, change: Callable[[BoundKernel], BoundKernel]) -> LaunchLists:
    def changed(launch: Launch) -> Launch:
        return Launch(tuple(tuple(map(change, members)) for members in launch.chains))

    return [[(function, changed(launch)) for function, launch in launches] for launches in lists]
