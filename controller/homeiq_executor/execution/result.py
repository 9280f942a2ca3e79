"""What a run gives back."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from homeiq_executor.execution.files import File
from homeiq_executor.schemas import ExecuteReply


@dataclass(frozen=True)
class Result:
    """The reply. Its large parts stay as bytes, since most readers only pass them on."""

    summary: ExecuteReply  # All but `return_value` and `files`
    value: bytes  # JSON that has been checked
    files: Sequence[File] = ()

    def reply(self) -> ExecuteReply:
        files = [file.to_schema() for file in self.files]
        return self.summary.model_copy(
            update={"return_value": json.loads(self.value), "files": files}
        )

    def as_json(self) -> tuple[int, Iterator[bytes]]:
        """The length of `reply` as JSON, and that text in pieces, so that no file is held twice."""
        empty = [file.to_schema(with_content=False) for file in self.files]
        summary = self.summary.model_copy(update={"files": empty}) if empty else self.summary
        text = summary.model_dump_json().encode()
        # Inside a string a quote is escaped. Only `planned` could hold the same keys, and that
        # comes after `return_value` and before `files`.
        before, _, after = text.partition(b'"return_value":null')
        gaps = after.rsplit(b'"content":""', len(self.files))

        def pieces() -> Iterator[bytes]:
            yield from (before, b'"return_value":', self.value, gaps[0])
            for file, gap in zip(self.files, gaps[1:], strict=True):
                yield b'"content":"'
                yield from file.base64_pieces()
                yield b'"' + gap

        contents = sum(4 * math.ceil(file.size / 3) for file in self.files)
        return len(text) - len(b"null") + len(self.value) + contents, pieces()
