"""Test-only guests with layers taken out. The product has no switch that does this.

Each is a copy of the agent with some modules replaced, and works on both backends.
"""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from homeiq_executor.build.images import build_images
from homeiq_executor.sandbox import agent
from homeiq_executor.settings import load_settings
from tests.support.service import Service

# No policy: the text of `raw` in the context runs as plain CPython, so that it also gets past the
# controller's validator. `channel` is the descriptor of the connection to the host.
_NO_POLICY = """
import builtins
from executor_guest.policy.program import Program
from executor_protocol import frames

class Language:
    def __init__(self, template, level):
        pass

    def finish(self):
        pass

    def new_globals(self, print_, display):
        return {}

    def prepare(self, run, variables, imports, calls):
        context = frames.load(run.context)
        source = context.get("raw", "") + "\\n_last_ = globals().get('_')"
        variables.update(context, channel=calls._channel._descriptor)
        return Program(compile(source, "<code>", "exec"), False)
"""
_NO_FILTER = "\ndef filter_system_calls(instructions):\n    pass\n"
_STAY_ROOT = "\ndef drop_privileges(uid=0):\n    pass\n"
_NO_MEMORY_LIMIT = "\nMemoryLimit._permit = MemoryLimit.watch = lambda *_: None\n"
_NO_LIMITS = "\ndef apply(limits):\n    pass\ndef start_timers(limits, seconds):\n    pass\n"

# Text that is appended to a module, and so replaces what it defines.
GUESTS = {
    "no-policy": {"run/language.py": _NO_POLICY},
    "root": {
        "run/language.py": _NO_POLICY,
        "boot/confinement.py": _NO_FILTER + _STAY_ROOT,
        "boot/memory.py": _NO_MEMORY_LIMIT,
        "boot/rlimits.py": _NO_LIMITS,
    },
}


def agent_packages(name, folder):
    ours, *others = agent.packages()
    copy = shutil.copytree(ours, folder / name / ours.name)
    for module, text in GUESTS[name].items():
        with (copy / module).open("a") as file:
            file.write(text)
    return [copy, *others]


@contextlib.contextmanager
def service_with(name, isolation, **settings):
    """The unchanged controller, with a test guest in its sandboxes."""
    with tempfile.TemporaryDirectory() as folder:
        if isolation == "firecracker":
            settings["IMAGES_DIR"] = Path(os.environ["IMAGES_DIR"]).with_name(name)
        else:
            settings["PYTHONPATH"] = agent_packages(name, Path(folder))[0].parent
        with Service(isolation, **settings) as service:
            yield service


def build_all(cache):
    """The product's images, with an operator's additions, and each test guest's, by name."""
    added = load_settings(
        extra_requirements=Path(__file__).with_name("extra-requirements.txt"),
        extra_debian_packages=("coreutils", "dash", "jq"),
    )
    images = {"product": build_images(cache, added, test_firecracker=True)}
    with cache.scratch() as scratch:
        for name in GUESTS:
            images[name] = build_images(
                cache,
                load_settings(),
                test_firecracker=True,
                agent_packages=agent_packages(name, scratch),
            )
    return images
