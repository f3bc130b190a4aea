import pytest

from tests.support.probed import Probed


@pytest.fixture
def probed(jobs):
    """Jobs whose processes all start their responder."""
    probed = Probed(jobs)
    probed.channel.request_responders()
    return probed
