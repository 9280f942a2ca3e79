"""Choosing the phones that may approve, and sending one of them a test."""

from homeiq_executor.commands.connect.changes import Changes
from homeiq_executor.commands.connect.dialogue import Dialogue, say
from homeiq_executor.commands.connect.survey import Survey
from homeiq_executor.commands.connect.upstream import Upstream
from homeiq_executor.errors import SetupError
from homeiq_executor.home.phone.delivery import push
from homeiq_executor.settings import Settings

_TEST: dict[str, object] = {
    "title": "HomeIQ executor is connected",
    "message": "This is a test. A call that needs your approval will be shown on this phone.",
}


def choose(
    found: Survey, settings: Settings, changes: Changes, owner: Dialogue, *, is_first: bool
) -> str | None:
    """Set who approves, and on which phones. Returns the action of a new phone, for the test."""
    if settings.approval_ha_url and "APPROVAL_HA_URL" not in changes.recorded("variables"):
        say("Approvals on a phone are set up already, by APPROVAL_HA_URL, and stay as they are.")
        return None
    labels = {
        action: f"{phone.name} ({', '.join(sorted(found.users[one] for one in phone.owners))})"
        for action, phone in found.phones.items()
        if phone.owners
    }
    if unknown := [phone.name for phone in found.phones.values() if not phone.owners]:
        say(
            f"Home Assistant does not say whose these phones are: {', '.join(unknown)}.",
            "To approve on one, add it to its user's person, under Settings, People.",
        )
    if not found.phones:
        say("No phone has Home Assistant's app. Sign in to the app, and run this again.")
    current = {f"notify.{name.removeprefix('notify.')}" for name in settings.approval_ha_notify}
    own = [action for action in labels if found.phones[action].owners == {found.user["id"]}]
    suggested = current or (own if is_first else [])
    heading = "Risky actions, such as unlocking, wait for approval. These phones can give it:"
    chosen = owner.choose(heading, labels, "Which may approve?", suggested)
    if set(chosen) == current & labels.keys():
        return None
    if not chosen:
        for name in ("URL", "TOKEN", "NOTIFY", "USERS"):
            changes.restore_variable(f"APPROVAL_HA_{name}")
        return None
    users = {user for action in chosen for user in found.phones[action].owners}
    changes.set_variable("APPROVAL_HA_NOTIFY", ",".join(chosen))
    changes.set_variable("APPROVAL_HA_USERS", ",".join(sorted(users)))
    new = [action for action in chosen if action not in current]
    return min(new, key=lambda action: action not in own, default=None)


def set_connection(changes: Changes, url: str, admin_token: str) -> None:
    """Keep the approvals' address and token equal to the entry's, if `connect` set them up."""
    is_ours = "APPROVAL_HA_NOTIFY" in changes.recorded("variables")
    if is_ours and changes.env.get("APPROVAL_HA_NOTIFY"):
        changes.set_variable("APPROVAL_HA_URL", url)
        changes.set_variable("APPROVAL_HA_TOKEN", admin_token)


async def send_test(upstream: Upstream, token: str, action: str, name: str) -> None:
    """A failure is only reported, since the phone may just be off."""
    try:
        async with upstream.logged_in(token) as link:
            await push(link, action.removeprefix("notify."), _TEST)
        say(f"A test was sent to {name}. If it does not show, check the app's notifications.")
    except SetupError as error:
        say(f"The test did not reach {name}. {error}")
