"""The form for the address and the token, also used to correct them later."""

from collections.abc import Mapping
from typing import Any

from homeassistant.config_entries import SOURCE_USER, ConfigFlow, ConfigFlowResult
from homeassistant.const import CONF_TOKEN, CONF_URL, CONF_VERIFY_SSL
from homeassistant.helpers.selector import TextSelector, TextSelectorConfig, TextSelectorType
from yarl import URL

from .api import Executor, ExecutorError
from .const import DOMAIN, SUPPORTED, VERSIONS

if SUPPORTED:
    import probatio

    _FORM = probatio.Schema(
        {
            probatio.Required(CONF_URL): TextSelector(),
            probatio.Required(CONF_TOKEN): TextSelector(
                TextSelectorConfig(type=TextSelectorType.PASSWORD)
            ),
            probatio.Required(CONF_VERIFY_SSL, default=True): bool,
        }
    )


class ExecutorFlow(ConfigFlow, domain=DOMAIN):
    async def async_step_user(self, user_input: dict[str, Any] | None = None) -> ConfigFlowResult:
        if not SUPPORTED:
            return self.async_abort(reason="unsupported_version", description_placeholders=VERSIONS)
        entry = None
        if self.source != SOURCE_USER:
            entry = self.hass.config_entries.async_get_known_entry(self.context["entry_id"])
        errors, placeholders = {}, {}
        if user_input is not None:
            try:
                settings = await self._checked(user_input)
            except ExecutorError as error:
                errors["base"] = str(error.translation_key)
                placeholders = error.translation_placeholders or {}
            else:
                if entry:
                    return self.async_update_reload_and_abort(entry, data=settings)
                return self.async_create_entry(title="HomeIQ Executor", data=settings)
        # The stored token is never sent to a browser, nor to an address that someone types.
        known = {**entry.data, CONF_TOKEN: ""} if entry else {CONF_URL: "http://127.0.0.1:8030"}
        return self.async_show_form(
            step_id="user",
            data_schema=self.add_suggested_values_to_schema(_FORM, user_input or known),
            errors=errors,
            description_placeholders=placeholders,
        )

    async def async_step_reauth(self, _entry_data: Mapping[str, Any]) -> ConfigFlowResult:
        return await self.async_step_user()

    async def async_step_reconfigure(self, _user_input: object = None) -> ConfigFlowResult:
        return await self.async_step_user()

    async def _checked(self, typed: dict[str, Any]) -> dict[str, Any]:
        token = typed[CONF_TOKEN].strip()
        if not (token.isascii() and token.isprintable()):
            raise ExecutorError("invalid_auth")
        settings = {**typed, CONF_URL: _address(typed[CONF_URL]), CONF_TOKEN: token}
        executor = Executor(self.hass, settings)
        await executor.health()
        await executor.ask("/tools")
        return settings


def _address(typed: str) -> str:
    """Normalise the typed URL: add a missing scheme, and strip a final /console or /mcp."""
    text = typed.strip().rstrip("/").removesuffix("/console").removesuffix("/mcp")
    try:
        url = URL(text if "://" in text else f"http://{text}")
    except ValueError:
        raise ExecutorError("invalid_url") from None
    if url.scheme not in ("http", "https") or not url.host or set(text) & set("@?# "):
        raise ExecutorError("invalid_url")
    return str(url)
