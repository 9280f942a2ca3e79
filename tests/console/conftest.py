import pytest

from tests.console.screens import MARKUP, PHONE, chromium, device, sign_in, watched
from tests.support import catalogue
from tests.support.owner import Owner, serving


@pytest.fixture(scope="package")
def home(house, closed_socket, tmp_path_factory):
    awkward = {
        "required": ["from", "a-b", "on", "mode", "levels", "start", "end", "room"],
        "properties": {
            "from": {"type": "string", "examples": ['say "hi"\n']},
            "a-b": {"type": "integer", "minimum": 3},
            "on": {"type": "boolean"},
            "start": {"type": "string", "format": "date-time"},
            "end": {"type": "string", "format": "date-time"},
            "mode": {"enum": ["eco", "away"]},
            "levels": {"type": "array", "items": {"type": "number"}, "minItems": 2},
            "room": {"type": "string", "pattern": r"^room\.[a-z]{3}$"},
        },
    }
    nowhere = f"http://127.0.0.1:{closed_socket.getsockname()[1]}/"
    tools = {
        "house.change": catalogue.doing(house, effect="write", method="POST", audit=["tag"]),
        "house.away": catalogue.http(nowhere, effect="write", method="POST", approval=True),
        **{f"house.turns{n}": catalogue.doing(house) for n in range(3)},  # Tests make them writes.
        "house.odd": catalogue.http(f"{house.url}/odd", description=MARKUP, input=awkward),
    }
    folder = tmp_path_factory.mktemp("console")
    with serving(house, folder, tools, STATE_DIR=tmp_path_factory.mktemp("state")) as service:
        yield service


@pytest.fixture
def owner(home):
    return Owner(home)


@pytest.fixture(scope="package")
def devices():
    """Tests share these, since a new browser context costs more than most tests do."""
    with chromium() as browser:
        kinds = {"desk": {}, "phone": PHONE}
        yield {name: device(browser, **options) for name, options in kinds.items()}


@pytest.fixture
def blank(devices):
    with watched(devices["desk"]) as page:
        yield page


@pytest.fixture
def page(blank, home):
    return sign_in(blank, home)


@pytest.fixture
def phone(devices, home):
    with watched(devices["phone"]) as page:
        yield sign_in(page, home)
