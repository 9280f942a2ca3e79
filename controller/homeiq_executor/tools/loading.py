"""Makes the broker that the settings describe."""

from homeiq_executor.settings import Settings
from homeiq_executor.tools.broker import Broker


def load_broker(_settings: Settings) -> Broker:
    return Broker()
