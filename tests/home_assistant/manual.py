"""What the manual tells its reader to type."""

import functools

from tests.support import toolfiles
from tests.support.service import ROOT

ENTRY = ROOT / "examples" / "home.yaml"
ASSIST_TOKEN = "assist-Rk4Vn8Qz2Xc6Lp9Tw3"

documented = functools.partial(toolfiles.documented, page="home-assistant.md")
