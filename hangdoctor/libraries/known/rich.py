"""`rich`."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.waits import Role

LIBRARY = Library(
    packages="rich",
    roles={Role.HELPER: "rich.live:run"},
)
