"""An integration that fails to load, and puts its key in the error. It runs in Home Assistant."""

from homeassistant.config_entries import ConfigFlow
from homeassistant.exceptions import ConfigEntryError


async def async_setup_entry(_hass, _entry):
    raise ConfigEntryError("403 from https://pool.example/v1/status?key=SECRETpoolkey")


class Flow(ConfigFlow, domain="pool_cloud"):
    async def async_step_user(self, user_input=None):
        if user_input is None:
            return self.async_show_form(step_id="user")
        return self.async_create_entry(title="Pool", data=user_input)
