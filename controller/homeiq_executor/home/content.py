"""Whether an action's data is a plain message or an ordinary medium."""

import html
import re
from collections.abc import Iterator
from typing import Any

from homeiq_executor.home.house import Json

_MEDIA_TYPE = re.compile(
    r"album|artist|audio|audiobook|channel|composer|episode|favorite_item_id|genre|image|movie|music"
    r"|playlist|podcast|radio|season|track|tvshow|url|video|(audio|image|video)/[\w.+-]+"
)
# The options of a notification that change only how it looks, and those that hold an address
_LOOKS = """
    message title data notification_id tag group channel color subtitle subject notification_icon
    ttl priority importance sticky persistent timeout visibility push sound badge interruption-level
""".split()
_LINKS = ("image", "icon_url", "url", "clickAction")
_LOUD = re.compile(r"critical|alarm_stream\w*")
_OBEYED = re.compile(r"tts|kiosk_\w+")  # The companion app acts on these messages.
_MARKUP = re.compile(r"!\[|<[a-z]+[\s/][^>]*=")  # Home Assistant's pages would load a picture.
_ADDRESS = re.compile(
    r"\b[a-z][a-z0-9+.-]{0,30}:[/\\]\S*|\b(https?|ftp|rt[sm]p|mms|intent):\S+|(?<!\w)[/\\]{2}\S+"
    r"|\bwww\.\S+|(?<![\w./-])[\w.-]+\.([a-z]{2,}|\d+\.\d+\.\d+)(:\d+)?[/?]\S+|/api/\S*"
)
_HOST = (
    r"(10\.\d+|192\.168|172\.(1[6-9]|2\d|3[01]))\.\d+\.\d+"
    r"|[a-z][a-z0-9-]*|[a-z0-9.-]+\.(local|lan|internal|home\.arpa)"
)
# A query or a webhook could switch something, and speech could give an assistant a command.
_INSIDE = re.compile(
    rf"(?!.*(/api/webhook|\.\./))(https?://({_HOST})(:\d+)?(/[\w./~,()-]*)?|/(?!/)[\w./~-]*"
    r"|(media-source://(?!tts\b)|spotify://|library://)[^?]*)"
)


def texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each key and each text in the value, after the nearest key above it."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield name, name
            yield from texts(member, name)
    elif isinstance(value, list):
        for item in value:
            yield from texts(item, key)
    elif isinstance(value, str):
        yield key, value


def risk(action: str, data: Json) -> str | None:
    """What is not ordinary in the data, as words that follow the action's name. Quotes no data."""
    is_message = action.startswith(("notify.", "persistent_notification."))
    if is_message and _OBEYED.fullmatch(str(data.get("message")).strip().lower()):
        return "has a message that the phone would obey, and not show"
    for key, written in texts(data):
        text = html.unescape(written).strip().lower()
        if is_message and key not in (*_LOOKS, *_LINKS):
            return "has buttons or other options that a plain message lacks"
        if is_message and key not in ("message", "title") and _LOUD.fullmatch(text):
            return "would sound even on a silenced phone"
        if _MARKUP.search(text):
            return "has markup that can load a picture from outside the house"
        if is_message or action.startswith("media_player."):
            # Browsers drop tabs and line breaks from an address.
            whole = text if key in ("message", "title") else re.sub(r"[\t\r\n]", "", text)
            found = [one[0].rstrip(".,)") for one in _ADDRESS.finditer(whole)]
            addresses = [text] if key in _LINKS and written != key else found
            if not all(_INSIDE.fullmatch(one.replace("%20", "_")) for one in addresses):
                return "has an address that is outside the house, or is no plain file or page in it"
    medium = data["media"] if isinstance(data.get("media"), dict) else data
    kind = str(medium.get("media_content_type")).lower()
    if action == "media_player.play_media" and not _MEDIA_TYPE.fullmatch(kind):
        return "has a media type that is not ordinary sound or video, and so may be a command"
    return None
