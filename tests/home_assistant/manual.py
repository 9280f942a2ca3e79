"""What the manual tells its reader to type."""

import functools

from tests.support import toolfiles
from tests.support.service import ROOT

ENTRY = ROOT / "examples" / "home.yaml"
ASSIST_TOKEN = "assist-Rk4Vn8Qz2Xc6Lp9Tw3"
ASSIST = """
callers:
  assist: {token: "${ASSIST_TOKEN}", tools: ["home.*", home.call_service, home.notify]}
"""

documented = functools.partial(toolfiles.documented, page="house-tools.md")
