import multiprocessing as mp

import runkit


def actor(weights, rollouts):
    while True:
        rollouts.put(weights.get() + 1)


weights, rollouts = mp.Queue(), mp.Queue()
mp.Process(target=actor, args=(weights, rollouts), daemon=True).start()
runkit.status_server()
for epoch in range(8):
    weights.put(epoch)
    batch = [rollouts.get() for _ in range(1 + (epoch > 3))]
    runkit.fit(epoch)
