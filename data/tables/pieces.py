"""Runs `pandas.read_csv` on the pieces of a very long file, on several threads. The `chunksize` of
pandas parses on one thread only."""

import codecs
import io
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import pandas as pd

_LONG_BYTES = 1 << 29
_PIECE_BYTES = 1 << 23
_MOST_THREADS = 8


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    """Cut a file into pieces that each end with a line, outside any quotes."""
    while piece := file.read(_PIECE_BYTES) + file.readline():
        lines = [piece]
        is_open = b'"' in piece and piece.count(b'"') % 2 == 1
        while is_open and (line := file.readline()):
            lines.append(line)
            is_open ^= line.count(b'"') % 2 == 1
        yield b"".join(lines)


def read_csv(content: Path | bytes, encoding: str, skip: int, **options: Any) -> pd.DataFrame:
    """Read a CSV file without its first `skip` records. `options` go to pandas."""

    def parse(content: Path | bytes, skip: int) -> pd.DataFrame:
        source = content.resolve() if isinstance(content, Path) else io.BytesIO(content)
        keys = {"encoding": encoding, "skiprows": skip, "compression": None, **options}
        try:
            frame: pd.DataFrame = pd.read_csv(source, **keys)
        except pd.errors.ParserWarning as warning:
            raise pd.errors.ParserError(warning) from warning
        return frame

    encoding = codecs.lookup(encoding).name
    is_wide = encoding.startswith(("utf-16", "utf-32"))
    if not isinstance(content, Path) or content.stat().st_size <= _LONG_BYTES or is_wide:
        return parse(content, skip)
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    frames = []
    pending: deque[Future[pd.DataFrame]] = deque()
    try:
        with content.open("rb") as file, ThreadPoolExecutor(threads) as pool:
            for number, piece in enumerate(_pieces(file)):
                pending.append(pool.submit(parse, piece, 0 if number else skip))
                if len(pending) > threads:
                    frames.append(pending.popleft().result())
            frames += [future.result() for future in pending]
    except pd.errors.ParserError:  # only the whole file can tell on which line
        return parse(content, skip)
    pending.clear()
    columns = {
        name: pd.concat([frame.pop(name) for frame in frames], ignore_index=True)
        for name in list(frames[0].columns)
    }
    return pd.DataFrame(columns, copy=False)
