"""The file store, in a folder and on an S3-compatible server."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from service import bucket
from service.errors import MissingFileError, StoreUnavailableError
from service.files import FileStore
from service.settings import Settings
from tests.service.backends import dead_port, new_bucket

only_s3 = pytest.mark.parametrize("storage_url", ["s3"], indirect=True)


@pytest.fixture(params=["folder", "s3"])
def storage_url(request, tmp_path, monkeypatch):
    return new_bucket(monkeypatch) if request.param == "s3" else tmp_path.as_uri()


@pytest.fixture
def machine(storage_url, tmp_path):
    """Opens the store from the data folder of that name."""

    def open_store(name, **settings):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        return FileStore(Settings(data_dir=folder, storage_url=storage_url, **settings), folder)

    return open_store


@pytest.fixture
def downloads(monkeypatch):
    keys, download = [], bucket.download
    monkeypatch.setattr(bucket, "download", lambda store, key: keys.append(key) or download(store, key))
    return keys


def put_file(files, key, content):
    with files.scratch_file() as path:
        path.write_bytes(content)
        files.put(key, path)


def read_file(files, key):
    with files.local(key) as path:
        return path.read_bytes()


@pytest.mark.parametrize("size", [0, 1, 8 << 20, (17 << 20) + 1])
def test_what_one_machine_stores_another_reads(machine, rng, size):
    content, writer, reader = rng.bytes(size), machine("a"), machine("b")
    writer.put("models/bytes", content)
    put_file(writer, "datasets/file", content)
    for key in "models/bytes", "datasets/file":
        assert reader.read(key) == read_file(reader, key) == content


def test_a_deleted_file_is_reported_missing(machine):
    files = machine("a")
    put_file(files, "datasets/x", b"rows")
    files.delete("datasets/x")
    files.delete("datasets/x")
    for read in FileStore.read, read_file:
        with pytest.raises(MissingFileError, match="datasets/x has been deleted"):
            read(files, "datasets/x")


@only_s3
def test_a_machine_downloads_a_file_once_and_its_own_never(machine, downloads):
    put_file(machine("a"), "datasets/x", content := bytes(4 << 20))
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda name: read_file(machine(name), "datasets/x"), "abbbbb" * 2)) == {content}
    assert downloads == ["datasets/x"]


@only_s3
def test_the_least_recently_used_copy_makes_room_without_harming_its_reader(machine, downloads):
    files = machine("a", file_cache_mb=2)
    for key, megabytes in ("x", 1), ("y", 1), ("z", 1), ("huge", 3):
        files.put(key, bytes(megabytes << 20))
    for key in "xyxzxy":
        read_file(files, key)
    with files.local("y") as path:
        for key in "huge", "huge", "y":
            read_file(files, key)
        assert path.read_bytes() == bytes(1 << 20)
    assert downloads == ["x", "y", "z", "y", "huge", "y"]


@only_s3
def test_a_store_out_of_reach_is_explained_and_leaves_no_false_copy(machine, monkeypatch):
    machine("a").put("x", b"rows")
    with dead_port() as port, monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT", f"http://127.0.0.1:{port}")
        files = machine("b")
        with pytest.raises(StoreUnavailableError, match="Check that it is running"):
            read_file(files, "x")
    assert read_file(machine("b"), "x") == b"rows"


@only_s3
def test_a_wrong_key_is_explained(machine, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    files = machine("a")
    for call in lambda: files.put("x", b"rows"), lambda: files.read("x"):
        with pytest.raises(StoreUnavailableError, match="refused the credentials"):
            call()
