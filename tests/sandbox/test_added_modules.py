"""EXTRA_IMPORTS: the operator's own packages, as code and models meet them."""

import pytest

from tests.support.calling import mcp_client
from tests.support.service import Service, refused_start

EXAMPLE = """
from datetime import date
from astral import Observer
from astral.sun import sunrise

sunrise(Observer(52.52, 13.40), date(2026, 1, 1), "Europe/Berlin").strftime("%H:%M")
"""
# What each module does as it is imported. Only the first may be loaded in the template.
ON_IMPORT = {
    "quiet": "",
    "threaded": (
        "import _thread, contextlib\n"
        "with contextlib.suppress(RuntimeError): _thread.start_new_thread(time.sleep, (99,))"
    ),
    "with_a_file": "import tempfile\nheld = tempfile.TemporaryFile()",
    "with_shared_memory": "import mmap\nheld = mmap.mmap(-1, 1)",
    "very_large": "held = b'x' * 20_000_000",
}


@pytest.fixture(scope="module")
def added(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    folder.chmod(0o755)  # For a service that has given up root
    (folder / "broken.py").write_text("import its_missing_part")
    (folder / "unnamed.py").touch()
    for name, source in ON_IMPORT.items():
        (folder / f"{name}.py").write_text(f"import os, time\nloaded = time.time()\n{source}")
    names = ", ".join(["astral", "broken", *ON_IMPORT])
    settings = {"EXTRA_IMPORTS": names, "PYTHONPATH": folder, "POOL_SIZE": 0}
    with Service("local", **settings) as service:
        yield service


def test_the_manuals_example_runs_on_local(added):
    assert added.value(EXAMPLE) == "08:17"


@pytest.mark.microvm
def test_the_manuals_example_runs_from_the_guests_image(with_packages):
    assert with_packages.value(EXAMPLE) == "08:17"


def test_only_what_the_operator_named_can_be_imported(added, service):
    assert added.post("import unnamed").status_code == 400
    assert service.post("import astral").status_code == 400
    seen = added.value(
        "import astral, pathlib\n[p.name for p in pathlib.Path('/packages').iterdir()]"
    )
    assert {"astral", "broken.py"} <= set(seen)
    assert {"unnamed.py", "aiohttp"}.isdisjoint(seen)


@pytest.mark.parametrize("name", ON_IMPORT)
def test_a_module_is_loaded_in_the_template_unless_runs_would_share_something(added, name):
    code = f"import time\nstarted = time.time()\nimport {name}\n{name}.loaded < started"
    assert added.value(code) is (name == "quiet")


async def test_models_are_told(added):
    assert "You can import astral, broken, dateutil" in added.http.get("/prompt").text
    async with mcp_client(f"{added.url}/mcp") as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert "astral" in tools["execute_python"].description


def test_the_self_test_names_a_module_that_fails_to_import(added, command):
    status, output, _ = command(
        "verify", "--self-test", SERVICE_PORT=added.port, EXTRA_IMPORTS="astral, broken"
    )
    assert (status, "ok   import astral" in output) == (1, True)
    assert "`import broken` failed: ModuleNotFoundError: No module named 'its_missing" in output
    assert added.value("import pandas\n1") == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"EXTRA_IMPORTS": "absent"}, "names absent, which is not installed"),
        ({"EXTRA_IMPORTS": "astral, os"}, "'os' is not of a package"),
        ({"EXTRA_IMPORTS": "astral==3.2"}, "not a module's name"),
        ({"EXTRA_IMPORTS": "astral", "ALLOWED_IMPORTS": "strict"}, "has no packages"),
        ({"EXTRA_DEBIAN_PACKAGES": "jq coreutils"}, "put commas between"),
    ],
)
def test_a_bad_setting_stops_the_start(tmp_path, settings, cause):
    assert cause in refused_start(tmp_path, **settings)
