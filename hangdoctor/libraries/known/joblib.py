"""`joblib`, and its executor `loky`."""

from hangdoctor.libraries.spec import Library, Place
from hangdoctor.model.entries import Entry
from hangdoctor.model.waits import Op, Role

_LOKY = "joblib.externals.loky.process_executor"

LIBRARY = Library(
    packages="joblib loky",
    waits={"joblib.parallel": {Op.POOL: "_retrieve"}},
    places={Place.EXITS: f"{_LOKY}:_python_exit"},
    roles={Role.POOL_WORKER: f"{_LOKY}:_process_worker"},
    workers={Role.POOL_WORKER: "LokyProcess-*"},
    entries=(Entry("joblib", without_fork='Parallel(..., backend="loky")'),),
)
