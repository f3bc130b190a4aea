"""`rich`."""

from hangdoctor.libraries.spec import Library, Place
from hangdoctor.model.waits import Role

_REFRESH = "rich.live:run"

LIBRARY = Library(packages="rich", roles={Role.HELPER: _REFRESH}, places={Place.RUNS_CALLBACKS: _REFRESH})
