"""The database tables. A change here needs a migration in migrations/versions."""

from sqlalchemy import JSON, Column, Double, ForeignKey, Integer, MetaData, String, Table, UniqueConstraint

metadata = MetaData()

datasets = Table(
    "datasets",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    Column("name", String),
    Column("created_at", Double, nullable=False),
    Column("summary", JSON, nullable=False),
    sqlite_autoincrement=True,
)

# Outlives its versions, so that no number is given twice.
model_names = Table(
    "model_names",
    metadata,
    Column("name", String, primary_key=True),
    Column("last_version", Integer, nullable=False),
)

versions = Table(
    "versions",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("name", String, nullable=False),
    Column("version", Integer, nullable=False),
    Column("file", String, nullable=False, unique=True),
    Column("created_at", Double, nullable=False),
    Column("summary", JSON, nullable=False),
    UniqueConstraint("name", "version"),
    sqlite_autoincrement=True,
)

aliases = Table(
    "aliases",
    metadata,
    Column("name", String, primary_key=True),
    Column("alias", String, primary_key=True),
    Column("file", String, ForeignKey("versions.file"), nullable=False, index=True),
)

jobs = Table(
    "jobs",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    Column("status", String, nullable=False, index=True),
    Column("created_at", Double, nullable=False),
    Column("request", JSON, nullable=False),
    Column("classes", JSON),
    Column("report", JSON, nullable=False),
    Column("result_file", String),
    Column("attempt", Integer, nullable=False),
    Column("crashes", Integer, nullable=False),
    Column("lease_ends", Double),
    Column("holder", String),
    Column("checkpoint", String),
    Column("checkpoint_round", Integer, nullable=False),
    # Cleared when the job ends. Until then the database itself refuses to delete what they name.
    Column("needs_dataset", String, ForeignKey("datasets.id"), index=True),
    Column("needs_validation", String, ForeignKey("datasets.id"), index=True),
    Column("needs_model", String, ForeignKey("versions.file"), index=True),
    sqlite_autoincrement=True,
)

loose_files = Table(
    "loose_files",
    metadata,
    Column("key", String, primary_key=True),
    Column("holder", String),  # the process that may yet give the file a record
    Column("job_id", String),
    Column("expires", Double, nullable=False),
)

# By Idempotency-Key.
replies = Table(
    "replies",
    metadata,
    Column("key", String, primary_key=True),
    Column("fingerprint", String, nullable=False),
    Column("reply", JSON, nullable=False),
    Column("expires", Double, nullable=False, index=True),
)
