"""TensorBoard and tensorboardX."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.waits import Role

LIBRARY = Library(
    packages="tensorboard tensorboardX",
    roles={Role.HELPER: "tensorboard.summary.writer.event_file_writer:run tensorboardX.event_file_writer:run"},
)
