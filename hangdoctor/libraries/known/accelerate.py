"""Hugging Face's `accelerate` and `transformers`."""

from hangdoctor.libraries.spec import Library, Place

_CONTROLS = ("should_training_stop", "should_epoch_stop", "should_save", "should_evaluate", "should_log")

LIBRARY = Library(
    packages="accelerate transformers",
    rank_names="is_main_process is_local_main_process process_index local_process_index is_world_process_zero",
    places={Place.LAUNCHES_RANKS: "accelerate.commands.*:*", Place.TRAINING_STEP: "transformers.trainer:training_step"},
    flags={"transformers.trainer.Trainer": {name: f"control.{name}" for name in _CONTROLS}},
    flag_setters={"should_training_stop": "EarlyStoppingCallback"},
    own_paths=(r"(?:^|/)accelerate$",),
)
