"""A process's resident memory, as Linux reports it."""

from pathlib import Path


def megabytes(field: str, process: int | str = "self") -> int:
    """`VmRSS` is the size now, and `VmHWM` the peak."""
    return int(Path(f"/proc/{process}/status").read_text().split(f"{field}:")[1].split()[0]) // 1024


def reset_peak(process: int | str = "self") -> int:
    """Returns the size now."""
    Path(f"/proc/{process}/clear_refs").write_text("5")
    return megabytes("VmRSS", process)
