import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from homeiq_executor.build.cache import Cache
from homeiq_executor.settings import load_settings
from tests.appliance.home import ADDITIONS, Home
from virtual_nuc.machine import booted


@pytest.fixture(scope="session")
def home():
    """A bare virtual NUC, once `scripts/deploy` has provisioned it."""
    cache = Cache(load_settings().cache_dir, lambda text: "\t" in text or print(text))
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,  # Short, for SSH's control sockets
        booted(cache) as nuc,
        ThreadPoolExecutor(1) as spare_core,
    ):
        home = Home(nuc, cache, Path(folder))
        home.first_deploy = home.deploy(**ADDITIONS)
        assert home.first_deploy.returncode == 0, home.first_deploy.stdout
        home.broken_bundle = spare_core.submit(home.another_bundle, kernel=b"no kernel" * 999)
        home.newer_bundle = spare_core.submit(home.another_bundle)
        yield home
