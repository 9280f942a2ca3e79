"""`homeiq-executor connect` in a folder of its own, from a script or at a terminal."""

import os
import pty
import select
import subprocess

import yaml
from dotenv import dotenv_values

from tests.support.service import COMMAND, PATIENCE, environment


class Folder:
    def __init__(self, path):
        self.path = path

    def connect(self, *arguments, token="", status=0, command=COMMAND):
        """What it printed."""
        done = subprocess.run(
            [*command, "connect", *arguments, "--token-stdin"],
            input=token if isinstance(token, bytes) else token.encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=self.path,
            env=environment("local"),
            timeout=PATIENCE,
            check=False,
        )
        assert done.returncode == status, done.stdout.decode()
        return done.stdout.decode()

    def files(self):
        found = (file for file in self.path.rglob("*") if file.is_file())
        return {str(file.relative_to(self.path)): file.read_bytes() for file in found}

    @property
    def env(self):
        return dotenv_values(self.path / ".env", encoding="utf-8-sig")

    @property
    def tools(self):
        return yaml.safe_load((self.path / "tools.yaml").read_bytes())["tools"]

    def replace(self, name, old, new):
        content = (self.path / name).read_bytes()
        assert old.encode() in content
        (self.path / name).write_bytes(content.replace(old.encode(), new.encode()))


class Terminal:
    """A context manager: the command, with a pseudo-terminal as its controlling terminal."""

    def __init__(self, folder, *arguments, command=(*COMMAND, "connect")):
        self._ours, theirs = pty.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command, *arguments],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            cwd=folder.path,
            env=environment("local"),
        )
        os.close(theirs)
        self._screen, self._seen = b"", 0

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    @property
    def screen(self):
        return self._screen.decode(errors="replace").replace("\r\n", "\n")

    def _read(self):
        assert select.select([self._ours], [], [], PATIENCE)[0], self.screen
        try:
            self._screen += os.read(self._ours, 65536)
        except OSError:  # The command has ended.
            return False
        return True

    def wait_for(self, text):
        while (found := self.screen.find(text, self._seen)) < 0:
            assert self._read(), f"no {text!r} in:\n{self.screen}"
        self._seen = found + len(text)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def answer(self, question, line=""):
        self.wait_for(question)
        self.type(f"{line}\n")

    def number_of(self, label):
        self.wait_for(label)
        return self.screen[: self._seen].rpartition("\n")[2].split()[0]

    def status(self):
        while self._read():
            pass
        return self.process.wait(PATIENCE)
