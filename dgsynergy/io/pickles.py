"""Arrays from pickles, Python 2's included, without running any code that a file names.

Not even NumPy's own constructors are called, because they accept pointers. Each admitted name makes an inert record,
and arrays are then built from the records' bytes.
"""

import pickle
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from dgsynergy.errors import SetupError

_ADMITTED = {
    "numpy": {"dtype", "ndarray", "matrix", "_reconstruct", "_frombuffer", "scalar"},
    "scipy": {"csc_matrix", "csr_matrix", "csc_array", "csr_array"},
    "chumpy": {"Ch"},
    "_codecs": {"encode"},
    **{module: {"_reconstructor"} for module in ("copy_reg", "copyreg")},
    **{module: {"object", "set", "bytes"} for module in ("__builtin__", "builtins")},
}


class _Record:
    name: ClassVar[str]
    arguments: tuple = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if name not in _ADMITTED.get(module.partition(".")[0], ()):
            raise pickle.UnpicklingError(f"it calls {module}.{name}, and only arrays are read")
        return type(name, (_Record,), {"name": name})


def _array(kind: _Record, content: Any, shape: tuple[int, ...], order: Any = "C") -> Any:
    dtype, content = np.dtype(str(kind.arguments[0])).newbyteorder(kind.state[1]), _build(content)
    if dtype.hasobject:
        return list(content)
    data = content.encode("latin1") if isinstance(content, str) else content
    return np.frombuffer(data, dtype).reshape(shape, order=order).astype(dtype.newbyteorder("="), copy=False)


def _build(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_build(item) for item in value]
    if isinstance(value, dict):
        return {key: _build(item) for key, item in value.items()}
    if not isinstance(value, _Record):
        return value
    name, arguments, state = value.name, value.arguments, value.state
    match arguments[0].name if name == "_reconstructor" else name:
        case "_reconstruct":
            return _array(state[2], state[4], state[1], "F" if state[3] else "C")
        case "_frombuffer":
            return _array(arguments[1], arguments[0], *arguments[2:4])
        case "scalar":
            return _array(arguments[0], arguments[1], ())[()]
        case "encode":
            return arguments[0]
        case "bytes":
            return b""
        case "Ch":
            return _build(state["x"])
        case kind if kind.startswith(("csc", "csr")):
            parts = tuple(_build(state[key]) for key in ("data", "indices", "indptr"))
            matrix = (sparse.csc_array if kind.startswith("csc") else sparse.csr_array)(parts, _build(state["_shape"]))
            matrix.check_format()
            return matrix
    return None


def read_pickle(path: Path) -> Any:
    """Dicts, lists, numbers, text, read-only arrays and sparse matrices. A chumpy object gives its array."""
    try:
        with path.open("rb") as file:
            return _build(_Unpickler(file, encoding="latin1").load())
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise SetupError(f"{path} is not a whole pickle of arrays: {error}") from error
