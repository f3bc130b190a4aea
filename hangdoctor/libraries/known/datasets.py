"""Hugging Face's `datasets`."""

from hangdoctor.libraries.spec import Library, Place

LIBRARY = Library(
    packages="",
    places={Place.POLLS_POOL: "datasets.utils.py_utils:iflatmap_unordered"},
)
