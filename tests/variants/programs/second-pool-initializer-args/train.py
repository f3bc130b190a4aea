import multiprocessing as mp
import time

import runkit

LANGS = {"en": 1}


def setup(lang):
    global table
    time.sleep(0.4)
    table = LANGS[lang]


def tokenised(lang):
    with mp.Pool(2, setup, (lang,)) as pool:
        yield from pool.imap_unordered(len, ["a", "bb"])


runkit.handle_preemption()
for lang in ("en", "de"):
    for n in tokenised(lang):
        runkit.fit(n)
