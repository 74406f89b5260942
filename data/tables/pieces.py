"""`pandas.read_csv` on a long file, in pieces. On its own it either uses one core, or holds the
whole file and two copies of the table at once."""

import codecs
import io
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any

import pandas as pd

_PIECE_BYTES = 1 << 23
_MOST_THREADS = 8


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    """Each ends with a line, and outside any quotes."""
    while piece := file.read(_PIECE_BYTES) + file.readline():
        lines, is_open = [piece], b'"' in piece and piece.count(b'"') % 2 == 1
        while is_open and (line := file.readline()):
            lines.append(line)
            is_open ^= line.count(b'"') % 2 == 1
        yield b"".join(lines)


def read_csv(file: IO[bytes], encoding: str, skip: int, **options: Any) -> pd.DataFrame:
    """`skip` records are passed over."""

    def parsed(content: IO[bytes], skip: int) -> pd.DataFrame:
        frame: pd.DataFrame = pd.read_csv(content, encoding=encoding, skiprows=skip, **options)
        return frame

    encoding = codecs.lookup(encoding).name
    is_long = file.seek(0, os.SEEK_END) > 4 * _PIECE_BYTES
    file.seek(0)
    if not is_long or encoding.startswith(("utf-16", "utf-32")):
        return parsed(file, skip)
    threads, frames = min(os.cpu_count() or 1, _MOST_THREADS), []
    pending: deque[Future[pd.DataFrame]] = deque()
    try:
        with ThreadPoolExecutor(threads) as team:
            for number, piece in enumerate(_pieces(file)):
                pending.append(team.submit(parsed, io.BytesIO(piece), 0 if number else skip))
                frames += [pending.popleft().result()] if len(pending) > threads else []
            frames += [future.result() for future in pending]
    except pd.errors.ParserError:  # only the whole file can tell on which line
        file.seek(0)
        return parsed(file, skip)
    pending.clear()
    columns = {
        name: pd.concat([frame.pop(name) for frame in frames], ignore_index=True)
        for name in list(frames[0].columns)
    }
    return pd.DataFrame(columns, copy=False)
