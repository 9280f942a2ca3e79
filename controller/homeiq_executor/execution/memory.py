"""One budget for all the bytes that requests make the controller hold.

It has two parts, so that requests that wait cannot take what running ones need in order to finish:

    requests    bodies as they arrive, and the context and files until the run ends. Past it, 429.
    runs        tool answers, files coming out, and replies until they are read. Past it, a wait.

One caller can never fill a part, so another's requests always find room.
"""

import asyncio
import ctypes
from collections import Counter

from homeiq_executor.errors import Reason, Refused
from homeiq_executor.system.offload import SMALL_BYTES

_MIB = 2**20
_OVERDRAFT = 8 * _MIB  # Replies and small answers never wait, so they may exceed the budget.


class _Part:
    def __init__(self, *, each: int, total: int) -> None:
        self._each = each
        self._total = total
        self._held: Counter[str] = Counter()
        self._freed = asyncio.Event()

    @property
    def held(self) -> int:
        return self._held.total()

    def fits(self, caller: str, more: int) -> bool:
        return self._held[caller] + more <= self._each and self.held + more <= self._total

    def holds_any(self, caller: str) -> bool:
        return self._held[caller] > 0

    def add(self, caller: str, more: int) -> None:
        self._held[caller] += more
        if more < 0:
            self._freed.set()
            self._freed.clear()

    async def wait_until_it_fits(self, caller: str, more: int) -> None:
        while not self.fits(caller, more):
            await self._freed.wait()


class Reservation:
    """The bytes of one body, answer or reply. Leaving the `with` block gives them back."""

    def __init__(self, part: _Part, caller: str) -> None:
        self._part = part
        self._caller = caller
        self.size = 0

    def __enter__(self) -> "Reservation":
        return self

    def __exit__(self, *_error: object) -> None:
        self.set(0)

    def set(self, size: int) -> None:
        """Count bytes that are in memory already, even past the budget."""
        if size != self.size:
            self._part.add(self._caller, size - self.size)
            self.size = size

    def grow_or_refuse(self, size: int) -> None:
        if size > SMALL_BYTES and not self._part.fits(self._caller, size - self.size):
            raise _full()
        self.set(size)

    async def reserve(self, size: int) -> None:
        """Wait for room. Reserve the whole size at once; partial reservations deadlock."""
        if size > self.size:
            if size > SMALL_BYTES:
                self.set(0)
                await self._part.wait_until_it_fits(self._caller, size)
            self.set(size)


class Account:
    """One request's share of the budget. Leaving the `with` block gives it back."""

    def __init__(self, requests: _Part, runs: _Part, caller: str) -> None:
        self._runs = runs
        self._caller = caller
        self.request = Reservation(requests, caller)
        self.reply = Reservation(runs, caller)

    def __enter__(self) -> "Account":
        return self

    def __exit__(self, *_error: object) -> None:
        self.reply.set(0)
        self.request.set(0)

    def answer(self) -> Reservation:
        return Reservation(self._runs, self._caller)

    def refuse_if_overdrawn(self) -> None:
        """A caller that leaves its replies unread must not go on making more."""
        if self._runs.holds_any(self._caller) and not self._runs.fits(self._caller, -_OVERDRAFT):
            raise _full()


class MemoryBudget:
    def __init__(self, largest_body: int, largest_reservation: int) -> None:
        each = max(largest_body, 48 * _MIB)
        self._requests = _Part(each=each, total=each + 16 * _MIB)
        each = max(largest_reservation, 32 * _MIB) + 8 * _MIB
        self._runs = _Part(each=each, total=each + largest_reservation)

    @property
    def held(self) -> int:
        return self._requests.held + self._runs.held

    def account(self, caller: str) -> Account:
        return Account(self._requests, self._runs, caller)


def return_large_buffers() -> None:
    """Fix glibc's thresholds. By default they grow, and it keeps freed buffers of up to 32 MiB."""
    trim_threshold, mmap_threshold = -1, -3
    libc = ctypes.CDLL(None)
    libc.mallopt(mmap_threshold, _MIB)
    libc.mallopt(trim_threshold, _MIB)


def _full() -> Refused:
    detail = "The service holds too much data for requests in flight; send fewer large ones at once"
    return Refused(Reason.BUSY, detail, retry_after=1)
