"""Writing files so that a crash never leaves half of one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has ended well."""
    given = Path(path)
    if given.is_dir():
        raise IsADirectoryError(f"{given} is a folder; give a file name")
    if given.exists() and not given.is_file():  # a pipe or a device is written to, never replaced
        yield given
        return
    final = given.resolve()
    final.parent.mkdir(parents=True, exist_ok=True)
    scratch = final.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        if final.exists():
            shutil.copymode(final, scratch)
        scratch.replace(final)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
