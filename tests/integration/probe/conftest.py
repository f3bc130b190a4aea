import pytest

from tests.support.probed import Probed


@pytest.fixture
def probed(jobs):
    return Probed(jobs)
