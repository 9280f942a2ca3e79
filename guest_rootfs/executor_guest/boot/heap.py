"""Readies a process's heap for the snapshot, so that a clone writes to few of its pages.

The host must copy each page that a clone writes to, and every copy is a fault.
"""

import ctypes
import gc
from types import CodeType

_IMMORTAL = 2**32 - 1  # The reference count that CPython never changes (PEP 683)
_POOL_BYTES = 16384  # CPython keeps small objects in pools, each for blocks of one size.
_BLOCK_SIZES = range(16, 513, 16)
_MOST_GAPS = 20_000


def settle() -> None:
    """Make every existing object immortal, and send new objects to fresh pages."""
    gc.collect()
    _stop_counting_references()
    _fill_gaps()


def _stop_counting_references() -> None:
    """Make objects immortal: updating a reference count would write to the object's page."""
    pending = gc.get_objects()
    while pending:
        found = pending.pop()
        count = ctypes.c_uint32.from_address(id(found))
        if count.value <= _IMMORTAL // 2:
            count.value = _IMMORTAL
            pending += gc.get_referents(found)
            # The garbage collector does not report these, since they cannot be part of a cycle.
            if type(found) is dict:
                pending += found.keys()
            elif type(found) is CodeType:
                pending += (found.co_consts, found.co_names, found.co_name, found.co_qualname)


def _fill_gaps() -> None:
    """Fill the allocator's free blocks, which would scatter new objects over shared pages."""
    allocate = ctypes.pythonapi.PyObject_Malloc
    allocate.argtypes, allocate.restype = [ctypes.c_size_t], ctypes.c_size_t
    for size in _BLOCK_SIZES:
        pool = taken = 0
        for _ in range(_MOST_GAPS):
            last, pool = pool, allocate(size) // _POOL_BYTES
            taken = taken + size if pool == last else size
            if taken > _POOL_BYTES * 0.9:  # This pool was all but empty, so the gaps have run out.
                break
