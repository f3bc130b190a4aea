import multiprocessing as mp
from multiprocessing.connection import wait


def play(link):
    pace = mp.Event()
    for game in range(10):
        pace.wait(1)
        link.send(game)
    link.send(None)


live = []
for _ in range(2):
    near, far = mp.Pipe(False)
    mp.Process(target=play, args=(far,)).start()
    live.append(near)
while live:
    for link in wait(live):
        if link.recv() is None:
            live.remove(link)
