"""Makes every class that exists before the code runs immutable, as `int` is.

Code that could patch a library's class could undo the guards inside it. The flag costs nothing
at run time, where a guard on each assignment would slow every program down. It also tells the
library's classes from the code's own.
"""

import ctypes
from collections.abc import Collection

_IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_FLAGS_OFFSET = 21 * ctypes.sizeof(ctypes.c_void_p)  # offsetof(PyTypeObject, tp_flags)


def is_library_class(cls: type) -> bool:
    return bool(cls.__flags__ & _IMMUTABLE)


def freeze_all_classes(*, but: Collection[type] = ()) -> None:
    seen = set(but)
    pending: list[type] = [object]
    while pending:
        cls = pending.pop()
        if cls in seen:
            continue
        seen.add(cls)
        pending += type.__subclasses__(cls)
        flags = ctypes.c_ulong.from_address(id(cls) + _FLAGS_OFFSET)
        if flags.value != cls.__flags__:
            raise RuntimeError("This Python lays its classes out in a way the agent does not know")
        flags.value |= _IMMUTABLE
