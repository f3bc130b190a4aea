"""DeepSpeed."""

from hangdoctor.libraries.spec import Library, Place

LIBRARY = Library(
    packages="deepspeed",
    places={Place.LAUNCHES_RANKS: "deepspeed.launcher.*:*"},
    own_paths=(r"(?:^|/)deepspeed$",),
)
