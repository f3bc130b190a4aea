import queue
import threading
import time

import torch


def learn(batches):
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for number, batch in enumerate(iter(batches.get, None)):
        for _ in range(90 if number == 1 else 1):
            optimizer.zero_grad()
            model(torch.tensor(batch)).square().mean().backward()
            optimizer.step()
            time.sleep(0.1)


def main():
    batches = queue.Queue(1)
    learner = threading.Thread(target=learn, args=(batches,))
    learner.start()
    for number in range(6):
        batches.put([0.1 * number] * 4)
    batches.put(None)
    learner.join()


if __name__ == "__main__":
    main()
