"""Hugging Face's `accelerate`."""

from hangdoctor.libraries.spec import Library, Place

LIBRARY = Library(
    packages="accelerate",
    rank_names="is_main_process is_local_main_process process_index local_process_index",
    places={Place.LAUNCHES_RANKS: "accelerate.commands.*:*"},
    spellings={
        "unused parameters": "Accelerator(kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)])"
    },
    own_paths=(r"(?:^|/)accelerate$",),
)
