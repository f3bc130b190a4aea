"""Hugging Face's `datasets`."""

from hangdoctor.libraries.spec import Library, Place
from hangdoctor.model.entries import Entry

LIBRARY = Library(
    packages="",
    places={Place.POLLS_POOL: "datasets.utils.py_utils:iflatmap_unordered"},
    common_names={
        "datasets": "datasets.arrow_* datasets.dataset_dict datasets.download.* datasets.fingerprint "
        "datasets.formatting.* datasets.iterable_dataset datasets.load datasets.packaged_modules.* "
        "datasets.utils.py_utils"
    },
    # Its pools are those of `multiprocess`, which has a start method of its own.
    entries=(
        Entry("datasets", without_fork='import multiprocess; multiprocess.set_start_method("spawn", force=True)'),
    ),
)
