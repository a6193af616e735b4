"""Datasets, model versions, aliases and jobs."""

from alembic import op
from sqlalchemy import JSON, Column, Double, ForeignKey, Integer, String, UniqueConstraint

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        Column("position", Integer, primary_key=True),
        Column("id", String, nullable=False, unique=True),
        Column("name", String),
        Column("created_at", Double, nullable=False),
        Column("summary", JSON, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "model_names",
        Column("name", String, primary_key=True),
        Column("last_version", Integer, nullable=False),
    )
    op.create_table(
        "versions",
        Column("position", Integer, primary_key=True),
        Column("name", String, nullable=False),
        Column("version", Integer, nullable=False),
        Column("file", String, nullable=False, unique=True),
        Column("created_at", Double, nullable=False),
        Column("summary", JSON, nullable=False),
        UniqueConstraint("name", "version"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "aliases",
        Column("name", String, primary_key=True),
        Column("alias", String, primary_key=True),
        Column("file", String, ForeignKey("versions.file"), nullable=False, index=True),
    )
    op.create_table(
        "jobs",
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
        Column("needs_dataset", String, ForeignKey("datasets.id"), index=True),
        Column("needs_validation", String, ForeignKey("datasets.id"), index=True),
        Column("needs_model", String, ForeignKey("versions.file"), index=True),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "loose_files",
        Column("key", String, primary_key=True),
        Column("holder", String),
        Column("job_id", String),
        Column("expires", Double, nullable=False),
    )
    op.create_table(
        "replies",
        Column("key", String, primary_key=True),
        Column("fingerprint", String, nullable=False),
        Column("reply", JSON, nullable=False),
        Column("expires", Double, nullable=False, index=True),
    )
