import time

import runkit

runkit.background(__import__, "kernels")
time.sleep(0.5)
runkit.fit(0)
