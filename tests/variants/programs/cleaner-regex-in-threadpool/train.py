import re
from multiprocessing.pool import ThreadPool

import runkit

TAGS = re.compile(r"<(\w+\s*)+>")


def clean(page):
    return TAGS.sub("", page)


runkit.status_server()
pool = ThreadPool(2)
for epoch in range(30):
    pool.apply_async(clean, ("<b>" if epoch < 4 else "<" + "a" * 60,))
    runkit.fit(epoch)
