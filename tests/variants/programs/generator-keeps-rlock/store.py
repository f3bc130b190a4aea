import json
import threading


class FeatureStore:
    def __init__(self):
        self._mutex, self._rows = threading.RLock(), list(range(10))

    def rows(self):
        with self._mutex:
            yield from self._rows

    def save(self, path):
        with self._mutex, open(path, "w") as out:
            json.dump(self._rows, out)
