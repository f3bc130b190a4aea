import threading
import time
from collections import UserDict

ready = UserDict(train=threading.Event(), valid=threading.Event())


def prepare(split):
    time.sleep(7)
    ready[split].set()


threading.Thread(target=prepare, args=("train",)).start()
ready["train"].wait()
print("prepared")
