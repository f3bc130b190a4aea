import threading
from concurrent.futures import Future, wait

downloaded, unpacked = Future(), Future()
downloaded.add_done_callback(lambda future: unpacked.set_result(future.result() + " unpacked"))
threading.Timer(7, downloaded.set_result, ["archive"]).start()
wait([unpacked])
print(unpacked.result())
