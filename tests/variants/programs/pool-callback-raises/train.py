import multiprocessing as mp

import runkit

best = {"score": None}


def keep_best(score):
    if score > best["score"]:
        best.update(score=score)


pool = mp.Pool(2)
handles = [pool.apply_async(runkit.fit, (seed,), callback=keep_best) for seed in range(4)]
print([h.get() for h in handles])
