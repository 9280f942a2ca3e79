import shutil

import pytest

from tests.released import owner


@pytest.fixture(scope="session", params=owner.RELEASES, ids=str)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def folder(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.copy(release.folder / "audit.jsonl", folder)
    return folder


@pytest.fixture(scope="module")
def upgraded(release, folder):
    """Today's service, with the release's settings, tools and audit log."""
    with owner.upgraded_service(release, folder) as service:
        yield service
