import os
import queue
import threading
from multiprocessing.managers import BaseManager
from pathlib import Path

results = queue.Queue()
BaseManager.register("results", lambda: results)
server = BaseManager(("127.0.0.1", 0), b"test").get_server()
threading.Thread(target=server.serve_forever, daemon=True).start()
Path("port.tmp").write_text(str(server.address[1]))
os.replace("port.tmp", "port")
print(results.get())
