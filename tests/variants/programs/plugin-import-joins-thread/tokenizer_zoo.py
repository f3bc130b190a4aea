import threading

import vocab

TABLE = {}
warm = threading.Thread(target=vocab.preload, name="preload")
warm.start()
warm.join()
