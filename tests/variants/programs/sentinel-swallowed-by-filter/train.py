import queue

import runkit


def stage(fn, source):
    sink = queue.Queue(8)

    def run():
        while True:
            item = source.get()
            if item:
                sink.put(fn(item))

    runkit.background(run, name=fn.__name__)
    return sink


def drain(source):
    yield from iter(source.get, None)


runkit.get_logger()
runkit.heartbeat()
raw = queue.Queue()
for line in ["A ", "", "B ", None]:
    raw.put(line)
for epoch, _row in enumerate(drain(stage(str.lower, stage(str.strip, raw)))):
    runkit.fit(epoch)
