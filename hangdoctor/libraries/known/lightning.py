"""Lightning."""

from hangdoctor.libraries.spec import KnownClass, Library
from hangdoctor.model.waits import Role

_SIGNALS = "trainer.connectors.signal_connector"

LIBRARY = Library(
    packages="lightning lightning_fabric lightning_utilities pytorch_lightning",
    classes={
        f"{package}.{_SIGNALS}._HandlersCompose": KnownClass(uses={"*": "signal_handlers"})
        for package in ("lightning.pytorch", "pytorch_lightning")
    },
    roles={Role.HELPER: "*lightning*.launchers.*:*"},
    # Its handlers log, set a flag, or save a checkpoint and have the job queued again.
    self_contained=f"*lightning*.{_SIGNALS}:*",
    rank_names="is_global_zero global_rank local_rank node_rank",
)
