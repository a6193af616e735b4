"""Stored files, in a local folder or an object store, and scratch space to make them in."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from obstore.store import LocalStore

from service.bucket import Copies, download, open_bucket, reaching, upload
from service.errors import NotFoundError
from service.settings import Settings
from service.tables.mapped import MappedTable


def dataset_file(dataset_id: str) -> str:
    return f"datasets/{dataset_id}"


class FileStore:
    """Files by key. A key is made by the service, never from a name that a client chose."""

    def __init__(self, settings: Settings, scratch: Path) -> None:
        url = settings.storage_url
        self._store = open_bucket(url) if url else LocalStore(settings.data_dir / "files", mkdir=True)
        self._folder = self._store.prefix if isinstance(self._store, LocalStore) else None
        capacity = settings.file_cache_mb << 20
        self._copies = None if self._folder else Copies(self._store, settings.data_dir / "copies", capacity)
        self.scratch, self.holder = scratch, scratch.name  # the name stands for this process in the database

    def put(self, key: str, content: Path | bytes) -> None:
        """Store a file under a new key, which no record may name yet. On return it would survive a power cut."""
        if self._folder:
            _write(self._folder / key, content)
            for path in Path(key), *Path(key).parents:
                _flush(self._folder / path)
            return
        upload(self._store, key, content)
        if self._copies and isinstance(content, Path):
            self._copies.keep(key, content)

    def read(self, key: str) -> bytes:
        return b"".join(download(self._store, key))

    @contextmanager
    def local(self, key: str) -> Iterator[Path]:
        """A path to read the file at: its own if it is local, or else that of a copy."""
        if self._copies:
            with self.scratch_file() as path:
                self._copies.fetch(key, path)
                yield path
        elif self._folder:
            with reaching(key):
                (self._folder / key).stat()
            yield self._folder / key

    def table(self, dataset_id: str, on_read: Callable[[], None] = lambda: None) -> MappedTable:
        try:
            with self.local(dataset_file(dataset_id)) as path:
                return MappedTable(path, on_read)
        except FileNotFoundError:
            raise NotFoundError(f"The file of {dataset_id} has been deleted. Upload it again.") from None

    def delete(self, key: str) -> None:
        """A key that ends with a slash stands for all the files under it."""
        if self._copies:
            self._copies.drop(key)
        with reaching(), suppress(FileNotFoundError):
            if not key.endswith("/"):
                self._store.delete(key)
            elif self._folder:
                shutil.rmtree(self._folder / key)
            else:
                for found in self._store.list(key).collect():
                    self.delete(found["path"])

    @contextmanager
    def scratch_file(self) -> Iterator[Path]:
        """An unused path, in a folder that is removed afterwards."""
        with TemporaryDirectory(dir=self.scratch) as folder:
            yield Path(folder) / "file"


@contextmanager
def scratch_folder(data_dir: Path, on_dead: Callable[[str], None] = lambda _holder: None) -> Iterator[Path]:
    """A folder locked for as long as this process lives. Those that killed processes left unlocked are removed."""
    parent = data_dir / "scratch"
    parent.mkdir(exist_ok=True)
    with _opened(parent) as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        for other in parent.iterdir():
            with suppress(BlockingIOError, FileNotFoundError), _opened(other) as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                on_dead(other.name)
                shutil.rmtree(other)
        folder = Path(mkdtemp(dir=parent))
        with _opened(folder) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            fcntl.flock(turn, fcntl.LOCK_UN)
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)


def _write(path: Path, content: Path | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        if isinstance(content, bytes):
            path.write_bytes(content)
            return None
        with suppress(OSError):  # spares a copy, where the store is on the file's own disk
            return path.hardlink_to(content)
        shutil.copyfile(content, path)
    except OSError:
        path.unlink(missing_ok=True)  # on a full disk, the database needs the room back
        raise


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _flush(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)
