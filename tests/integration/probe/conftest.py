import pytest

from tests.support.probed import Probed


@pytest.fixture
def probed(jobs):
    return Probed(jobs)


@pytest.fixture(params=["memory", "folder"])
def either(jobs, request):
    """A probed job whose regions lie in shared memory, and one that has only files, as on macOS."""
    return Probed(jobs, in_memory=request.param == "memory")
