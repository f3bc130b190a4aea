"""Make the native call finish: here, a pattern that can match each character in one way only."""

import re
import threading
import time

WORDS = re.compile(r"\w+( \w+)* ?")


def check(caption):
    print("only words:", bool(WORDS.fullmatch(caption)))


caption = "a photograph of an extraordinarily uncooperative hippopotamus in the water!"
checker = threading.Timer(0.2, check, args=(caption,))
checker.start()
for step in range(10):
    time.sleep(0.1)  # stands for a training step
    print("step", step)
checker.join()
