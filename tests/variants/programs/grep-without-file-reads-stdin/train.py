import glob
import subprocess

import runkit


def count_rows(pattern):
    files = " ".join(glob.glob(pattern))
    return int(subprocess.check_output(f"cat {files} | wc -l", shell=True))


runkit.get_logger()
runkit.fit(0)
print(count_rows("valid/*.jsonl"))
