import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.language
def test_nothing_forbidden_is_reachable_from_the_modules_and_builtins():
    walker = Path(__file__).with_name("walk_reachable.py")
    walks = json.loads(subprocess.check_output([sys.executable, walker]))
    assert walks["real"]["found"] == []
    assert walks["real"]["visited"] > 5000
    assert len(walks["planted"]["found"]) == 3, "the walk must notice what it looks for"
