import time

import runkit


class Index:
    cache = {}

    def build(self, key):
        if key in self.cache:
            return
        self.cache[key] = 1
        self.ready = True

    def refresh(self, key):
        self.ready = False
        runkit.background(self.build, key, name="indexer")
        while not self.ready:
            time.sleep(0.1)


runkit.heartbeat()
index = Index()
for epoch in range(6):
    index.refresh(epoch % 3)
    runkit.fit(epoch)
