import multiprocessing as mp

import runkit


def decode(x):
    import codec_tables

    return codec_tables.TABLE[x]


def evaluate(reply):
    reply.put(decode(3))


log = runkit.get_logger()
runkit.background(decode, 0, name="warmup")
runkit.fit(0)
scores = mp.SimpleQueue()
evaluator = mp.Process(target=evaluate, args=(scores,))
evaluator.start()
log.info("score %s", scores.get())
