"""Lightning."""

from hangdoctor.libraries.spec import KnownClass, Library, Place
from hangdoctor.model.waits import Role

_SIGNALS = "trainer.connectors.signal_connector"
_COPIES = ("lightning.pytorch", "pytorch_lightning")

LIBRARY = Library(
    packages="lightning lightning_fabric lightning_utilities pytorch_lightning",
    classes={
        f"{package}.{_SIGNALS}._HandlersCompose": KnownClass(uses={"*": "signal_handlers"}) for package in _COPIES
    },
    variables="result_metric",
    places={
        Place.TRAINING_STEP: "*lightning*.strategies.*:training_step",
        Place.EVALUATION_LOOP: "*lightning*.loops.evaluation_loop:run",
        Place.ON_ONE_RANK: "lightning_utilities.core.rank_zero:wrapped_fn",
        Place.ISSUES_DEFERRED: "*lightning*.logger_connector.result:_get_cache",
    },
    flags={f"{package}.trainer.trainer.Trainer": {"should_stop": "should_stop"} for package in _COPIES},
    spellings={
        "training limit": "Trainer(..., limit_train_batches={})",
        "evaluation limit": "Trainer(..., limit_val_batches={})",
        "unused parameters": 'strategy="ddp_find_unused_parameters_true"',
    },
    # The second only redraws the progress bar.
    roles={Role.HELPER: "*lightning*.launchers.*:* *lightning*.callbacks.progress.rich_progress:run"},
    # Its handlers log, set a flag, or save a checkpoint and have the job queued again.
    self_contained=f"*lightning*.{_SIGNALS}:*",
    rank_names="is_global_zero global_rank local_rank node_rank",
)
