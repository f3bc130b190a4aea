import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from usage import UsageSampler

LOCKS = {name: threading.Lock() for name in ("news", "wiki", "code")}


def merge(names):
    with contextlib.ExitStack() as stack:
        for name in names:
            stack.enter_context(LOCKS[name])
            time.sleep(0.3)
        return "+".join(names)


UsageSampler().start()
with ThreadPoolExecutor(2) as pool:
    for merged in pool.map(merge, [("news", "wiki"), ("wiki", "code", "news")]):
        print(merged)
