"""Hugging Face's `transformers`."""

from hangdoctor.libraries.spec import Library, Place

_CONTROLS = ("should_training_stop", "should_epoch_stop", "should_save", "should_evaluate", "should_log")

LIBRARY = Library(
    packages="transformers",
    rank_names="is_world_process_zero",
    places={Place.TRAINING_STEP: "transformers.trainer:training_step"},
    flags={"transformers.trainer.Trainer": {name: f"control.{name}" for name in _CONTROLS}},
    flag_setters={"should_training_stop": "EarlyStoppingCallback"},
    spellings={"unused parameters": "TrainingArguments(..., ddp_find_unused_parameters=True)"},
)
