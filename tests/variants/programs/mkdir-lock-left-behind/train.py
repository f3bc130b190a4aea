import runkit
from locking import DirLock

runkit.get_logger()
for epoch, split in enumerate(("train", "valid")):
    with DirLock(f"{split}.lock"):
        runkit.fit(epoch)
