"""How much work the controller does to check one run's arguments."""

from homeiq_executor.tools.failures import CallRefused

_STEPS_PER_RUN = 100_000


class Budget:
    """A run's allowance, in steps and not seconds, so that the host's load cannot fail a check."""

    def __init__(self) -> None:
        self._left = _STEPS_PER_RUN

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise CallRefused("this run's arguments take too much work to check; send less")
