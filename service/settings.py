"""Every setting. Each is read from the environment variable BOOSTYARD_NAME."""

import re
from ipaddress import ip_address
from pathlib import Path

from pydantic import DirectoryPath, Field, PositiveInt, SecretStr, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, SettingsConfigDict

from service.cpus import usable_cpus
from service.memory import usable_memory
from service.tables.options import Limits


def is_loopback(host: str) -> bool:
    """No name is looked up: what it means could change, or be someone else's to choose."""
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="BOOSTYARD_", env_ignore_empty=True)

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8000, ge=0, le=65_535, description="The port to listen on.")
    api_key: SecretStr | None = Field(None, description="Opens every route. Unset means no keys, and loopback only.")
    predict_key: SecretStr | None = Field(None, description="Opens only the routes that predict.")
    api_processes: PositiveInt = Field(1, description="Processes that answer requests.")
    data_dir: Path = Field(Path("boostyard-data"), description="Holds the database, the files and scratch space.")
    database_url: str | None = Field(None, description="A SQLAlchemy URL. Unset means SQLite in the data folder.")
    storage_url: str | None = Field(None, description="A file:// or s3:// URL. Unset means the data folder.")
    file_cache_mb: PositiveInt = Field(10_240, description="Disk space for copies of files in an object store.")
    prebuilt_kernels: DirectoryPath | None = Field(None, description="Compiled kernels to start the cache with.")
    workers: int = Field(1, ge=0, description="Worker processes, and so jobs that run at once.")
    threads: PositiveInt = Field(default_factory=usable_cpus, description="Threads, which the workers share equally.")
    memory_limit_mb: PositiveInt | None = Field(
        None, description="For a job that names none. Unset means half the usable memory, shared among the workers."
    )
    dask_scheduler: str | None = Field(None, description="The address of a Dask scheduler, for `distributed` jobs.")
    dask_timeout_seconds: float = Field(10, gt=0, description="The wait for that scheduler, or for a first worker.")
    lease_seconds: float = Field(10, gt=0, description="Silence after which a running job is given up for dead.")
    max_job_crashes: PositiveInt = Field(3, description="Times a job may be cut short with no progress between.")
    checkpoint_seconds: float = Field(10, gt=0, description="The least time between a training job's checkpoints.")
    idempotency_seconds: float = Field(86_400, gt=0, description="How long an Idempotency-Key is remembered.")
    model_cache_mb: PositiveInt = Field(512, description="Total file size of the models kept loaded.")
    max_model_bytes: PositiveInt = Field(1 << 30, description="Size of an imported model file.")
    max_reply_values: PositiveInt = Field(50_000_000, description="Numbers in one prediction reply.")
    max_waiting_requests: PositiveInt = Field(256, description="Large requests that may wait for a thread.")
    max_open_requests: PositiveInt = Field(1024, description="Requests that one API process holds at a time.")
    max_queued_jobs: PositiveInt = Field(1000, description="Jobs that may wait for a worker.")
    access_log: bool = Field(False, description="Log every request, and not only changes and failures.")

    @field_validator("database_url")
    @classmethod
    def _check_database(cls, url: str | None) -> str | None:
        if url and not re.match(r"sqlite:///|postgresql(\+psycopg)?://", url):
            raise PydanticCustomError("url", "It must start with postgresql:// or sqlite:///")
        return url

    @field_validator("dask_scheduler")
    @classmethod
    def _check_scheduler(cls, address: str | None) -> str | None:
        if address and not re.fullmatch(r"(tcp|tls)://[^/@\s]+:\d+", address):
            raise PydanticCustomError("url", "It must be like tcp://scheduler:8786 or tls://scheduler:8786")
        return address

    @field_validator("api_key", "predict_key")
    @classmethod
    def _check_key(cls, key: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if key is None:
            return None
        if not re.fullmatch(r"[!-~]+", key.get_secret_value()):
            raise PydanticCustomError("key", "A key must be printable ASCII, with no spaces or line ends")
        if info.field_name == "predict_key" and info.data.get("api_key") in (None, key):
            raise PydanticCustomError("key", "It needs BOOSTYARD_API_KEY beside it, set to another key")
        return key

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.data_dir / 'boostyard.db'}"

    @property
    def threads_per_job(self) -> int:
        return max(1, self.threads // max(1, self.workers))

    @property
    def megabytes_per_job(self) -> int:
        """The other half is for the API process, the models that it serves, and each process's own code."""
        return self.memory_limit_mb or (usable_memory() >> 20) // (2 * max(1, self.workers))
