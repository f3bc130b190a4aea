from concurrent.futures import ThreadPoolExecutor

import runkit
from store import FeatureStore

store = FeatureStore()
with ThreadPoolExecutor(2) as savers:
    for epoch in range(6):
        runkit.fit(epoch)
        if epoch == 3:
            preview = store.rows()
            print("sample", next(preview))
        savers.submit(store.save, f"epoch{epoch}.json").result()
