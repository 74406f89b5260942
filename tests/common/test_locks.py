"""File locks refuse a second holder, and a file that a killed holder left blocks nothing."""

import errno
import os
from pathlib import Path

import pytest

from trainnet.common.locks import LockBusyError, lock_or_refuse, wait_for_lock


def test_a_second_holder_is_refused_and_leaves_the_lock_in_place(tmp_path):
    path = tmp_path / ".lock"
    with lock_or_refuse(path):
        for _ in range(2):
            with pytest.raises(LockBusyError), lock_or_refuse(path):
                pass
    assert not path.exists()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("has_locks", [True, False])
@pytest.mark.parametrize("hold", [lock_or_refuse, wait_for_lock])
def test_leftover_files_block_nothing(hold, has_locks, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    if not has_locks:
        monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    path = tmp_path / ".lock"
    marker = Path(f"{path}.marker")
    for leftover in (path, marker):
        leftover.touch()
        os.utime(leftover, (0, 0))
    with hold(path):
        pass
    is_taken_over = hold is wait_for_lock and not has_locks
    assert marker.exists() != is_taken_over
