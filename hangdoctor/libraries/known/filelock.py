"""`filelock`."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.waits import Op

LIBRARY = Library(
    packages="filelock",
    # Its modules are renamed from release to release.
    aliases={r"filelock\..+": "filelock"},
    waits={"filelock": {Op.FILE_LOCK: "acquire _poll_until_acquired"}},
    variables="lock_filename",
)
