"""Empty databases and buckets on the servers that tests/with-servers starts. Without those, their tests skip."""

import os
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from sqlalchemy import NullPool, create_engine, make_url

from tests.service.harness import new_name


def _configured(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set; `make test-stores` sets it")


def administer(statement):
    server = create_engine(_configured("TEST_POSTGRES_URL"), isolation_level="AUTOCOMMIT", poolclass=NullPool)
    with server.connect() as connection:
        connection.exec_driver_sql(statement)


@contextmanager
def new_postgres():
    administer(f"CREATE DATABASE {(name := new_name())}")
    try:
        yield make_url(_configured("TEST_POSTGRES_URL")).set(database=name).render_as_string(hide_password=False)
    finally:
        administer(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def outage(database_url):
    name = make_url(database_url).database
    administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    administer(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
    try:
        yield
    finally:
        administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def new_bucket(monkeypatch):
    """Its URL. Keys, region and endpoint are all given, so that the client looks for none elsewhere."""
    url = urlsplit(_configured("TEST_S3_URL"))
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", url.username)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", url.password)
    monkeypatch.setenv("AWS_ENDPOINT", f"{url.scheme}://{url.hostname}:{url.port}")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    return f"s3:/{url.path}/{new_name()}"


@contextmanager
def dead_port():
    """One that we hold, and that refuses every connection."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
