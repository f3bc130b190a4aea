import asyncio
import contextlib

import torch
from torch.utils.data import DataLoader, IterableDataset


async def produce(buffer, count):
    for index in range(count):
        await buffer.put(index)
    with contextlib.suppress(asyncio.QueueFull):
        buffer.put_nowait(None)


class Stream(IterableDataset):
    def __iter__(self):
        loop = asyncio.new_event_loop()
        buffer = asyncio.Queue(maxsize=1)
        self.task = loop.create_task(produce(buffer, 22))
        while True:
            index = loop.run_until_complete(self.take(buffer))
            if index is None:
                return
            yield torch.full((3,), float(index))

    async def take(self, buffer):
        return await buffer.get()


def main():
    for batch in DataLoader(Stream(), batch_size=4, num_workers=1):
        print(batch.mean().item(), flush=True)


if __name__ == "__main__":
    main()
