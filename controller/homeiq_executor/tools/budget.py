"""How much work the controller does to check one run's arguments."""

from homeiq_executor.tools.failures import CallRefused

_STEPS_PER_RUN = 100_000
_STEPS_PER_TRIAL = 200  # A millisecond or two


class Budget:
    """A run's allowance, in steps and not seconds, so that the host's load cannot fail a check."""

    def __init__(self) -> None:
        self._left = _STEPS_PER_RUN

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise CallRefused("this run's arguments take too much work to check; send less")


class TrialOver(Exception):
    """The check is too long for the event loop."""


class Trial(Budget):
    """A small budget for a first attempt on the event loop, so most checks need no thread."""

    def __init__(self) -> None:
        self.spent = 0

    def spend(self, steps: int) -> None:
        self.spent += steps
        if self.spent > _STEPS_PER_TRIAL:
            raise TrialOver
