import asyncio

import torch
from torch.utils.data import DataLoader, Dataset

TABLE = {key: float(key) for key in range(40) if key != 21}


def flush(waiting):
    for key, future in waiting.items():
        if key in TABLE:
            future.set_result(TABLE[key])


async def fetch(keys):
    loop = asyncio.get_running_loop()
    waiting = {key: loop.create_future() for key in keys}
    loop.call_soon(flush, waiting)
    return await asyncio.gather(*waiting.values())


class Features(Dataset):
    def __len__(self):
        return 10

    def __getitem__(self, index):
        return torch.tensor(asyncio.run(fetch(range(4 * index, 4 * index + 4))))


def main():
    for batch in DataLoader(Features(), batch_size=2, num_workers=2):
        print(batch.sum().item(), flush=True)


if __name__ == "__main__":
    main()
