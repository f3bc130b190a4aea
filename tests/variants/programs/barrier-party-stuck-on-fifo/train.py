import os
import threading

import runkit


class Reader(threading.Thread):
    def __init__(self, source, meet):
        super().__init__(daemon=True)
        self.source, self.meet = source, meet

    def run(self):
        with open(self.source) as stream:
            self.rows = stream.readlines()
        self.meet.wait()


open("text.tsv", "w").close()
os.mkfifo("audio.tsv")
runkit.status_server()
loaded = threading.Barrier(3)
for name in ("text.tsv", "audio.tsv"):
    Reader(name, loaded).start()
loaded.wait()
runkit.fit(0)
