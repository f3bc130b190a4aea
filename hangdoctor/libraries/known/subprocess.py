"""`subprocess`."""

from hangdoctor.libraries.spec import KnownClass, Library
from hangdoctor.model.waits import Op, ResourceType

LIBRARY = Library(
    packages="",
    waits={"subprocess": {Op.PROCESS: "wait _wait _try_wait communicate _communicate"}},
    classes={"subprocess.Popen": KnownClass(ResourceType.PROCESS, {"pid": "pid"})},
)
