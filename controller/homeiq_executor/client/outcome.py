"""A run's reply, and how it looks at a prompt and in a notebook."""

import html
import reprlib

from homeiq_executor import schemas

_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
_MAX_FIELD_CHARS = 200
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = _MAX_FIELD_CHARS
_SHORT.maxlevel = 3


class ExecuteReply(schemas.ExecuteReply):
    """What a run gave. `repr` is a summary; `model_dump()` has every field in full."""

    def __repr__(self) -> str:
        outcome = {"return_value": self.return_value} if self.success else {"error": self.error}
        if_any = {
            "dry_run": self.dry_run,
            "notes": self.notes,
            "stdout": self.stdout,
            "stderr": self.stderr,
            "truncated": self.truncated,
            "planned": [call.name for call in self.planned],
            "files": [file.name for file in self.files],
            "files_omitted": [file.name for file in self.files_omitted],
        }
        fields = {"success": self.success, **outcome, **{k: v for k, v in if_any.items() if v}}
        return f"ExecuteReply({', '.join(f'{k}={_short(v)}' for k, v in fields.items())})"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        """For a notebook: the summary, the whole output and traceback, and every picture."""
        texts = (repr(self), self.stdout, self.stderr, self.traceback)
        parts = [f"<pre>{html.escape(text)}</pre>" for text in texts if text]
        for file in self.files:
            if file.media_type in _PICTURES:  # In an <img>, an SVG can run no script.
                source = html.escape(f"data:{file.media_type};base64,{file.content}")
                parts.append(f'<img alt="{html.escape(file.name)}" src="{source}">')
        return "\n".join(parts)

    def _repr_png_(self) -> bytes | None:
        """For a console that shows no HTML: the first chart."""
        return next((file.data for file in self.files if file.media_type == "image/png"), None)


def _short(value: object) -> str:
    text = _SHORT.repr(value)
    return text if len(text) <= _MAX_FIELD_CHARS else f"{text[:_MAX_FIELD_CHARS]}..."
