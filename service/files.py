"""Stored files, in a local folder or an object store, and scratch space to make them in."""

import fcntl
import io
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import obstore
import pyarrow as pa
from obstore.store import LocalStore, ObjectStore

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

    def row_groups(self, dataset_id: str, groups: range, on_read: Callable[[], None] = lambda: None) -> MappedTable:
        """Part of a dataset. No more than that is fetched from an object store."""
        key = dataset_file(dataset_id)
        if self._folder:
            with self.local(key) as path:
                return MappedTable(path, on_read, groups)
        with reaching(key), self.scratch_file() as path:
            reader = pa.ipc.open_file(_RemoteFile(self._store, key))
            with pa.ipc.new_file(str(path), reader.schema) as writer:
                for number in groups:
                    on_read()
                    writer.write_batch(reader.get_batch(number))
            return MappedTable(path, on_read)

    def check(self, key: str) -> None:
        """Raise unless the file is there to be read."""
        with reaching(key):
            self._store.get_range(key, start=0, length=1)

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


class _RemoteFile(io.RawIOBase):
    """As much of a file as Arrow asks of one. Each read is a request."""

    def __init__(self, store: ObjectStore, key: str) -> None:
        self._reader = obstore.open_reader(store, key)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self._reader.read(size).to_bytes()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._reader.seek(offset, whence)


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
