"""Files in an object store, and this machine's copies of those that are read from disk."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from errno import ENOSPC
from pathlib import Path
from urllib.parse import quote
from zlib import crc32

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import ObjectStore, from_url

from service.errors import MissingFileError, StoreUnavailableError

_PIECE_BYTES = 8 << 20  # each is one request, which must end within the client's timeout
_MOST_PIECES = 10_000  # S3's
_N_LOCKS = 64
_SETTINGS = "BOOSTYARD_STORAGE_URL and the AWS_* variables"


def open_bucket(url: str) -> ObjectStore:
    """The client's own patience is minutes, which is too long for a request to wait."""
    with reaching():
        return from_url(url, retry_config={"max_retries": 5, "retry_timeout": timedelta(seconds=10)})


def check_bucket(url: str) -> None:
    with reaching():
        open_bucket(url).list_with_delimiter()


@contextmanager
def reaching(key: str | None = None) -> Iterator[None]:
    """Explain the store's failures. `key` is that of a file that should be there."""
    try:
        yield
    except FileNotFoundError:
        if key:
            raise MissingFileError(f"The stored file {key} has been deleted. Restore it, or make it anew.") from None
        raise StoreUnavailableError(f"The file store has no such bucket. Create it, or check {_SETTINGS}.") from None
    except (PermissionDeniedError, UnauthenticatedError) as failure:
        raise StoreUnavailableError(f"The file store refused the credentials. Check {_SETTINGS}.") from failure
    except BaseError as failure:
        if f"(os error {ENOSPC})" in str(failure):  # all that a local store tells of it
            raise OSError(ENOSPC, "The file store's disk is full") from failure
        raise StoreUnavailableError(
            f"The file store cannot be used. Check that it is running and has the bucket, and check {_SETTINGS}."
        ) from failure


def upload(store: ObjectStore, key: str, content: Path | bytes) -> None:
    size = content.stat().st_size if isinstance(content, Path) else len(content)
    with reaching():
        store.put(key, content, chunk_size=max(_PIECE_BYTES, size // _MOST_PIECES + 1), max_concurrency=4)


def download(store: ObjectStore, key: str) -> Iterator[memoryview]:
    with reaching(key):
        size = store.head(key)["size"]
        for start in range(0, size, _PIECE_BYTES):
            yield memoryview(store.get_range(key, start=start, end=min(size, start + _PIECE_BYTES)))


class Copies:
    """Shared by the processes of one data folder. A stored file never changes, so its copy is never stale.

    Each reader has a hard link of its own, so any copy may be dropped at any time.
    """

    def __init__(self, store: ObjectStore, folder: Path, capacity_bytes: int) -> None:
        self._store, self._capacity = store, capacity_bytes
        self._files, self._locks = folder / "files", folder / "locks"
        for part in self._files, self._locks:
            part.mkdir(parents=True, exist_ok=True)

    def fetch(self, key: str, path: Path) -> None:
        """Make `path` the file. Those who ask at the same time share one download."""
        if self._link(key, path):
            return
        with (self._locks / str(crc32(key.encode()) % _N_LOCKS)).open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            if not self._link(key, path):
                with path.open("wb") as copy:
                    copy.writelines(download(self._store, key))
                self.keep(key, path)

    def keep(self, key: str, path: Path) -> None:
        """The least recently used make room. The newest stays, whatever its size."""
        with path.open("rb") as copy:
            os.fsync(copy.fileno())  # or a power cut could leave half a file under the key
        with suppress(OSError):  # another process was quicker, or the file is on another disk
            self._path(key).hardlink_to(path)
        others = []
        for other in set(self._files.iterdir()) - {self._path(key)}:
            with suppress(FileNotFoundError):
                others.append((other.stat().st_mtime, other.stat().st_size, other))
        total = path.stat().st_size
        for _, size, other in sorted(others, reverse=True):
            if (total := total + size) > self._capacity:
                other.unlink(missing_ok=True)

    def drop(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def _link(self, key: str, path: Path) -> bool:
        with suppress(FileNotFoundError):
            path.hardlink_to(self._path(key))
            path.touch()
        return path.exists()

    def _path(self, key: str) -> Path:
        return self._files / quote(key, safe="")
