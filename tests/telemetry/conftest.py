import json

import pytest

from tests.support.service import eventually


@pytest.fixture
def audited(service):
    """Gives the shared service's audit line for a request id, once it has been written."""

    def find(request_id):
        whole_lines = service.stdout.split("\n")[:-1]
        return [line for line in whole_lines if f'"request_id":"{request_id}"' in line]

    def entry(request_id):
        (line,) = eventually(lambda: find(request_id), "the audit line")
        return json.loads(line)

    return entry
