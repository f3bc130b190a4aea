import signal
import threading
import time

ACTORS = 3
flags = set()
gate = threading.Barrier(ACTORS + 1)


def act(number):
    for _ in range(4):
        time.sleep(0.1 * number)
        gate.wait()


signal.signal(signal.SIGUSR1, lambda *_: flags.add("checkpoint"))
signal.signal(signal.SIGTERM, lambda *_: flags.add("preempted"))
signal.signal(signal.SIGALRM, lambda *_: print(time.strftime("%X"), "flags", sorted(flags), flush=True))
signal.setitimer(signal.ITIMER_REAL, 1, 1)
actors = [threading.Thread(target=act, args=(i,)) for i in range(ACTORS)]
for actor in actors:
    actor.start()
for actor in actors:
    actor.join()
