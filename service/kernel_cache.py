"""Where compiled kernels are kept. It must be settled before any kernel is declared."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from numba.misc.appdirs import user_cache_dir

from service.settings import Settings


def prepare_kernel_cache(settings: Settings) -> None:
    """Fall back on the data folder where there is no writable home, as in many containers."""
    cache = Path(os.environ.get("BOOSTYARD_CACHE_DIR") or user_cache_dir("boostyard", appauthor=False))
    try:
        _fill(cache, settings.prebuilt_kernels)
    except OSError:
        cache = settings.data_dir.absolute() / "kernels"
        os.environ["BOOSTYARD_CACHE_DIR"] = str(cache)
        _fill(cache, settings.prebuilt_kernels)


def _fill(cache: Path, prebuilt: Path | None) -> None:
    """numba reads only a cache that it can write to, so an image's kernels are copied, each module's whole or not."""
    cache.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=cache) as staging:
        for module in prebuilt.iterdir() if prebuilt else ():
            if not (cache / module.name).exists():
                copy = Path(shutil.copytree(module, Path(staging, module.name)))
                with suppress(OSError):  # another process was quicker
                    copy.rename(cache / module.name)
