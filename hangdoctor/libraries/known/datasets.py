"""Hugging Face's `datasets`."""

from hangdoctor.libraries.spec import Library, Place

LIBRARY = Library(
    packages="",
    places={Place.POLLS_POOL: "datasets.utils.py_utils:iflatmap_unordered"},
    common_names={
        "datasets": "datasets.arrow_* datasets.dataset_dict datasets.download.* datasets.fingerprint "
        "datasets.formatting.* datasets.iterable_dataset datasets.load datasets.packaged_modules.* "
        "datasets.utils.py_utils"
    },
)
