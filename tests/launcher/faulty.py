"""`homeiq-executor serve` and its launcher, with faults that a test turns on by making a file.

raise-in-NAME    the launcher's next call of that function raises the exception in the file
stay-paused      each snapshot loads, and its guest never runs
"""

import builtins
import os
import pkgutil
import sys
from pathlib import Path
from unittest import mock

BREAKABLE = (
    "threading.Thread.start",
    "secrets.token_hex",
    "os.link",
    "os.pipe",
    "subprocess.Popen.__init__",
    "socket.send_fds",
    "homeiq_launcher.orders.parse",
    "homeiq_launcher.jail.Jail.take_snapshot_files",
    "subprocess.Popen.kill",
    "homeiq_launcher.cgroups.remove",
    "homeiq_launcher.dispatch.Dispatcher.serve",
)


def make_breakable(name):
    real, switch = pkgutil.resolve_name(name), Path(f"raise-in-{name}")

    def function(*arguments, **keywords):
        if switch.exists():
            kind = getattr(builtins, switch.read_text())
            switch.unlink()
            raise kind("injected")
        return real(*arguments, **keywords)

    mock.patch(name, function).start()


def launcher():
    sys.path.append(sys.argv.pop(1))
    from homeiq_launcher.main import main

    for name in BREAKABLE:
        make_breakable(name)
    main()


def controller():
    import homeiq_launcher
    from homeiq_executor import cli
    from homeiq_executor.sandbox.firecracker.api import Resource

    real_put = Resource.put

    async def put(resource, **fields):
        if "resume_vm" in fields and os.path.exists("stay-paused"):
            fields["resume_vm"] = False
        return await real_put(resource, **fields)

    source = str(Path(homeiq_launcher.__path__[0]).parent)
    homeiq_launcher.command = lambda: [sys.executable, "-I", "-S", __file__, source]
    Resource.put = put
    os.chmod(".", 0o711)  # So that the switches can be seen once root is given up
    cli.main()


if __name__ == "__main__":
    controller() if sys.argv[1] == "serve" else launcher()
