from pathlib import Path

import tenacity


@tenacity.retry(wait=tenacity.wait_fixed(0.2))
def read(name):
    return Path(name).read_text()


try:
    read("missing.txt")  # <- here
except FileNotFoundError:
    print("gave up")
