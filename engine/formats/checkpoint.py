"""A checkpoint as a file: a zip of plain arrays, which is written piece by piece and has a checksum for each."""

import json
from dataclasses import asdict
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from engine.checkpoint import Checkpoint, Standing
from engine.formats.native import FORMAT_VERSION, KINDS
from engine.formats.validation import damaged, require
from engine.learning import Snapshot
from engine.params import CommonParams


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    snapshots = {"latest": checkpoint.latest} | ({"best": checkpoint.best} if checkpoint.best else {})
    header = {
        "format_version": FORMAT_VERSION,
        "n_features": int(checkpoint.latest.model.n_features),
        "standing": asdict(checkpoint.standing),
        "facts": {role: facts for role, (_, facts) in snapshots.items()},
    }
    arrays = {
        f"{role}.{name}": array.ravel()
        for role, (model, _) in snapshots.items()
        for name, array in KINDS[model.params.booster].to_arrays(model).items()
    }
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def read_checkpoint(path: Path, params: CommonParams) -> Checkpoint:
    """A checkpoint of the run with these parameters, or a ModelFileError."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            require(header["format_version"] == FORMAT_VERSION, "it is from another release")
            snapshots = {}
            for role, facts in header["facts"].items():
                arrays = {key.partition(".")[2]: archive[key] for key in archive if key.startswith(f"{role}.")}
                snapshots[role] = Snapshot(KINDS[params.booster].read(params, header["n_features"], arrays), facts)
    except (BadZipFile, EOFError, KeyError, ValueError):
        raise damaged("its arrays cannot be read") from None
    return Checkpoint(Standing(**header["standing"]), snapshots["latest"], snapshots.get("best"))
