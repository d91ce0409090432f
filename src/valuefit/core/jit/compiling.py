"""Turning functions and parts' methods into machine code, and keeping that code on disk."""

import contextlib
import functools
import hashlib
import pickle
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba import extending, types
from numba.core import caching
from numba.core.ccallback import CFunc
from numba.core.runtime import rtsys

from valuefit.core.jit import lowering

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[3]
_IMPORT = re.compile(r"^from (valuefit[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_COMPILING = threading.RLock()


def kernel(**options: bool) -> Callable[[Function], Function]:
    """Mark a plain function as callable from compiled code, or set the options of a part's method.

    `reassociate` lets sums vectorise, `allocates` permits new arrays, and `inline=False` suits rare paths.
    """

    def mark(function: Function) -> Function:
        chosen = lowering.options(**options)
        function.options = chosen  # type: ignore[attr-defined]
        return extending.register_jitable(**chosen)(function)

    return mark


def digest(*pieces: object) -> str:
    return hashlib.blake2b(repr(pieces).encode(), digest_size=10).hexdigest()


@functools.cache
def _source(module: str) -> tuple[str, list[str]]:
    """A module's digest, and the names that it imports from this package."""
    path = _ROOT / f"{module.replace('.', '/')}.py"
    text = path.read_text(encoding="utf-8") if path.is_file() else ""
    imported = []
    for parent, names in _IMPORT.findall(text):
        imported += [parent, *(f"{parent}.{name}" for name in re.findall(r"\b[a-z_]+\b", names))]
    return digest(text), imported


@functools.cache
def source_digest(module: str) -> str:
    """A digest of a module and all that it imports: Numba's own cache misses edits in other files."""
    seen, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen[name], imported = _source(name)
            waiting += imported
    return digest(sorted(seen.items()))


def _entry(kind: Any, method: str, arguments: tuple[Any, ...], flavour: str) -> tuple[Any, list[Any], bool]:
    """A function that takes parts by address and calls the method.

    Each has a name, and so cache files, of its own. Numba numbers the variants within one name's files, and
    two processes that compile different variants at once can take the same number.
    """
    is_part = [isinstance(each, lowering.PartType) for each in (kind, *arguments)]
    scope = {f"kind{i}": each for i, each in enumerate((kind, *arguments))}
    names = [f"argument{i}" for i in range(len(scope))]
    passed = [f"part_at({name}, kind{i})" if is_part[i] else name for i, name in enumerate(names)]
    unique = digest(kind.name, method, [each.name for each in arguments], flavour, numba.config.BOUNDSCHECK)
    name = f"{kind.owner.__name__}_{method}_{unique}"
    source = f"def {name}({', '.join(names)}): return {passed[0]}.{method}({', '.join(passed[1:])})"
    signature = [types.int64 if part else each for part, each in zip(is_part, scope.values(), strict=True)]
    cacheable = all(getattr(each, "cacheable", True) for each in scope.values())
    scope |= {"part_at": lowering.part_at, "__name__": __name__}
    exec(compile(source, __file__, "exec"), scope)
    return scope[name], signature, cacheable


class _Cache(caching.FunctionCache):
    """Numba's disk cache, but a hit does not load the whole compiler, which takes longer than a short run."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            return self._load_overload(signature, context)
        self.flush()  # a damaged entry is compiled again

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # with a full disk, the code serves this process alone
            super().save_overload(signature, compiled)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            super().flush()


@functools.cache
def _build(kind: Any, method: str, arguments: tuple[Any, ...], flavour: str) -> Any:
    function, signature, cacheable = _entry(kind, method, arguments, flavour)
    if flavour == "pointer":
        built = CFunc(function, (tuple(signature), types.int64), locals={}, options={})
    else:
        built = numba.njit(nogil=flavour == "nogil", no_cfunc_wrapper=True)(function)
    if cacheable:
        with contextlib.suppress(RuntimeError):  # no folder is writable
            built._cache = _Cache(function)
    if flavour == "pointer":
        built.compile()
    else:
        built.compile(tuple(signature))
        built.disable_compile()
    return built


def entry_point(kind: Any, method: str, arguments: tuple[Any, ...], nogil: bool) -> Any:
    """The method as a function for Python to call, with parts given by address."""
    with _COMPILING:
        return _build(kind, method, arguments, "nogil" if nogil else "gil")


def function_pointer(kind: Any, method: str, argument: Any) -> int:
    """The address of the method as a C function of two parts' addresses."""
    with _COMPILING:
        return int(_build(kind, method, (argument,), "pointer").address)
