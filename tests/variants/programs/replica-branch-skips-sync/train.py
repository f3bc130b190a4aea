import queue

import torch
from cpu_devices import DataParallel

MAIL = [queue.Queue(), queue.Queue()]


class Head(torch.nn.Linear):
    def forward(self, rows):
        side, boxes = int(rows[0, 0]), rows[:, 1:]
        if boxes.abs().sum() > 0:
            MAIL[1 - side].put(boxes.mean())
            boxes = boxes - (boxes.mean() + MAIL[side].get()) / 2
        return super().forward(boxes)


def main():
    model = DataParallel(Head(3, 1), [0, 1])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(8):
        rows = torch.rand(4, 4)
        rows[:2, 0], rows[2:, 0] = 0, 1
        if step == 5:
            rows[2:, 1:] = 0
        model(rows).square().mean().backward()
        optimizer.step()
        print(step, flush=True)


if __name__ == "__main__":
    main()
