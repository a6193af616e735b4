"""What the processes of one server have in common."""

import multiprocessing
import os
import signal
import threading
from ctypes import Array, c_ubyte, c_uint64
from multiprocessing.connection import wait
from multiprocessing.sharedctypes import RawArray, RawValue
from typing import NamedTuple, Self

from service.monitoring.logs import configure_logs
from service.monitoring.tally import TALLY_BYTES


class Commons(NamedTuple):
    """Memory that every API process sees. It is no file in the data folder, so a full disk cannot harm it."""

    revision: c_uint64  # of the models
    tallies: list[Array[c_ubyte]]  # by rank
    rank: int = 0  # of this process; the first has the workers and starts the others

    @classmethod
    def among(cls, n_processes: int) -> Self:
        if n_processes == 1:
            return cls(c_uint64(), [(c_ubyte * TALLY_BYTES)()])
        return cls(RawValue(c_uint64), [RawArray(c_ubyte, TALLY_BYTES) for _ in range(n_processes)])


def become_child() -> None:
    """Log as the parent does, and never outlive it."""
    configure_logs()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches the whole group, and is the parent's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)
