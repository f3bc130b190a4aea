import multiprocessing as mp
import threading

import torch

torch.set_num_threads(1)


def trial(nested, trained):
    net, lock = torch.nn.Linear(4, 1), threading.Lock()
    opt = torch.optim.SGD(net.parameters(), lr=0.1)
    for _ in range(10):
        net(torch.ones(4)).sum().backward()
        opt.step()
    trained.set()
    with lock:
        if nested:
            with lock:
                pass


torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=1)
for nested in (False, True, True, False):
    trained = mp.Event()
    p = mp.Process(target=trial, args=(nested, trained))
    p.start()
    trained.wait()
    p.join(4)
    p.terminate()
    p.join()
