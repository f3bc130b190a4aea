import os
import time

import runkit

open("build.lock", "w").close()
while os.path.exists("build.lock"):
    if time.time() - os.path.getmtime("build.lock") > 4:
        os.remove("build.lock")
    time.sleep(0.1)
runkit.fit(0)
