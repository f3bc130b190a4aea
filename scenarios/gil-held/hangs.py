"""A regular expression backtracks without end in one thread, and keeps the GIL from the training loop."""

import re
import threading
import time

WORDS = re.compile(r"(\w+ ?)+")  # <- here


def check(caption):
    print("only words:", bool(WORDS.fullmatch(caption)))  # <- here


caption = "a photograph of an extraordinarily uncooperative hippopotamus in the water!"
checker = threading.Timer(0.2, check, args=(caption,))
checker.start()
for step in range(10):
    time.sleep(0.1)  # stands for a training step
    print("step", step)
checker.join()
