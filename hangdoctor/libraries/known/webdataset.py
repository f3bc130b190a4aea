"""`webdataset`."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.entries import Advice, Entry

LIBRARY = Library(
    packages="webdataset",
    entries=(
        Entry(
            "webdataset",
            advice=(
                # --max-time would also end a healthy shard, which streams for as long as it is trained on.
                Advice(
                    ("blocked-io",),
                    "give the shards' command a time limit, such as curl's own, and skip a shard that fails:",
                    'WebDataset("pipe:curl -sfL --speed-time 60 URL", handler=webdataset.warn_and_continue)',
                    call="webdataset.gopen:read",
                ),
            ),
        ),
    ),
)
