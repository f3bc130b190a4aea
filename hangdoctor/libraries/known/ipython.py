"""IPython and its kernel."""

from hangdoctor.libraries.spec import Library, Place
from hangdoctor.model.waits import Role

LIBRARY = Library(
    packages="IPython ipykernel ipykernel_launcher",
    # These threads end a cell's wait only when a person interrupts it.
    roles={Role.HELPER: "ipykernel.*:run ipykernel.iostream:* IPython.core.history:run"},
    places={Place.BLOCKS_NATIVELY: "ipykernel.kernelbase:raw_input ipykernel.kernelbase:_input_request"},
    socket_prompts=(r"/ipykernel/.*_input_request$",),
)
