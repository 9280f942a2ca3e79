"""The host to which `scripts/deploy` has moved this folder's house, and the way to its service."""

import contextlib
import shlex
import socket
import subprocess
from collections.abc import Iterator

from pydantic import BaseModel, Field, ValidationError

from homeiq_executor.errors import SetupError
from homeiq_executor.settings import DEPLOYED_FILE
from homeiq_executor.system import textfiles


class Deployed(BaseModel):
    target: str  # As for ssh
    address: str  # What the service listens on there
    port: int
    public_url: str | None = None
    tokens: dict[str, str] = Field(repr=False)  # The service's own two, by their names
    programs_arrived: bool
    authorities: str | None = None  # The SSL_CERT_FILE that went along

    @classmethod
    def read(cls) -> "Deployed | None":
        if not DEPLOYED_FILE.exists():
            return None
        try:
            return cls.model_validate_json(textfiles.read_text(DEPLOYED_FILE))
        except ValidationError:
            raise SetupError(
                f"{DEPLOYED_FILE} is damaged. Delete it, and run scripts/deploy with --with-house."
            ) from None

    @property
    def host(self) -> str:
        return self.target.rpartition("@")[2]

    @property
    def command(self) -> str:
        """What takes a change in this folder to the host."""
        return f"scripts/deploy {self.target} -K"

    @property
    def endpoint(self) -> str:
        """The service's address and port, as seen from its own host."""
        address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.address, self.address)
        return f"[{address}]:{self.port}" if ":" in address else f"{address}:{self.port}"

    @contextlib.contextmanager
    def reached(self) -> Iterator[str]:
        """Yield the service's URL. It leads through SSH, so no token crosses the network bare."""
        if self.host == "localhost":
            yield f"http://{self.endpoint}"
            return
        with socket.create_server(("127.0.0.1", 0)) as probe:
            here = f"127.0.0.1:{probe.getsockname()[1]}"
        options = ["-T", "-o", "ExitOnForwardFailure=yes", "-L", f"{here}:{self.endpoint}"]
        # `cat` ends with its input, and so with this process, however that ends.
        command = ["ssh", *options, "--", self.target, "echo connected; cat"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as ssh:
            assert ssh.stdout
            if b"connected\n" not in ssh.stdout:
                raise SetupError(
                    f"This folder's house is on {self.host}, and `ssh {shlex.quote(self.target)}` "
                    f"failed. If the host has a new name or address, put it in {DEPLOYED_FILE}."
                )
            try:
                yield f"http://{here}"
            finally:
                ssh.terminate()
