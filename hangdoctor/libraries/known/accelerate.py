"""Hugging Face's `accelerate` and `transformers`."""

from hangdoctor.libraries.spec import Library, Place

LIBRARY = Library(
    packages="accelerate transformers",
    rank_names="is_main_process is_local_main_process process_index local_process_index is_world_process_zero",
    places={Place.LAUNCHES_RANKS: "accelerate.commands.*:*"},
    own_paths=(r"(?:^|/)accelerate$",),
)
