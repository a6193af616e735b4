"""How kernels are compiled and cached.

Kernels release the GIL and allocate nothing: without numba's reference counting, threads that share an array do
not fight over its counter. None uses `fastmath`, which would drop NaN checks and make sums depend on position.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import UserWideCacheLocator
from numba.misc.appdirs import user_cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parent.parent
_OWN_IMPORT = re.compile(r"^from ((?:engine|service)[\w.]*) import", re.MULTILINE)
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile an entry point that Python calls, and keep the machine code on disk."""
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call. From Python it runs as plain Python."""
    return cast(Function, numba.extending.register_jitable(**_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A `subroutine` that is always merged into its caller, so that the loop around it can be vectorised."""
    return cast(Function, numba.extending.register_jitable(forceinline=True, **_OPTIONS)(function))


def as_int64(number: Any) -> int:
    """In kernels `int` keeps a narrow or unsigned type, which arithmetic would then overflow or turn into a float."""
    return int(number)


def index(position: Any) -> int:
    """An array index known not to be negative, which spares numba's wrap-around test in hot loops."""
    return int(position)


def _compile_as_cast(function: Callable[[Any], int], dtype: Any) -> None:
    numba.extending.type_callable(function)(lambda _context: lambda _number: dtype)
    numba.extending.lower_builtin(function, numba.types.Any)(
        lambda context, builder, signature, arguments: context.cast(builder, arguments[0], signature.args[0], dtype)
    )


_compile_as_cast(as_int64, numba.int64)
_compile_as_cast(index, numba.uint64)


@cache
def _read(source: Path) -> tuple[bytes, list[Path]]:
    """A source file's bytes, and the modules of ours that it imports from."""
    text = source.read_text(encoding="utf-8")
    imported = (_ROOT / f"{module.replace('.', '/')}.py" for module in _OWN_IMPORT.findall(text))
    return text.encode(), [path for path in imported if path.exists()]


@cache
def _digest_with_imports(source: Path) -> str:
    sources = [source]
    for path in sources:
        sources.extend(imported for imported in dict.fromkeys(_read(path)[1]) if imported not in sources)
    return hashlib.sha256(b"".join(_read(path)[0] for path in sources)).hexdigest()[:16]


class KernelCache(UserWideCacheLocator):  # type: ignore[misc]
    """Files compiled code under a digest of its source and all that it imports.

    numba alone looks only at the kernel's own file, and would serve stale code after a subroutine changed.
    """

    def get_cache_path(self) -> str:
        source = Path(self._py_file)
        folder = os.environ.get("BOOSTYARD_CACHE_DIR") or user_cache_dir("boostyard", appauthor=False)
        return str(Path(folder) / f"{source.stem}-{_digest_with_imports(source)}")


os.environ["NUMBA_CACHE_LOCATOR_CLASSES"] = f"{__name__}.KernelCache"
numba.core.config.reload_config()
