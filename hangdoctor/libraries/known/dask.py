"""`dask`."""

from hangdoctor.libraries.spec import Library
from hangdoctor.model.entries import Advice, Entry

LIBRARY = Library(
    packages="dask",
    # Its cluster.
    common_names={"distributed": "dask dask.* distributed.client distributed.deploy.* distributed.nanny"},
    entries=(
        Entry(
            "dask",
            advice=(
                Advice(
                    ("pool-exhausted",),
                    "run the compute() that is inside a task in that task's own thread:",
                    'compute(..., scheduler="synchronous")',
                    call="dask.local:get_async",
                ),
            ),
        ),
    ),
)
