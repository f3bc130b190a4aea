"""pytest's plugins, and hangdoctor's own."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.waits import Role

LIBRARY = Library(
    packages="pytest _pytest pluggy pytest_timeout xdist execnet",
    # xdist's connection to its controller.
    roles={Role.HELPER: "execnet.gateway_base:_thread_receiver"},
    # The sidecar calls it once it has reported the hang.
    stop_handlers="*hangdoctor.integrations.*:*",
)
