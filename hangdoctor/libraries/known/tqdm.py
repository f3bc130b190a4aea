"""`tqdm`."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.waits import Role

LIBRARY = Library(
    packages="tqdm",
    roles={Role.HELPER: "tqdm._monitor:run"},
)
