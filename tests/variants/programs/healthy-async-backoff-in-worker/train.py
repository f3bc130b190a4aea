import asyncio

from torch.utils.data import DataLoader, Dataset


async def fetch(key):
    if key == 9:
        await asyncio.sleep(8)
    return key


class Lake(Dataset):
    def __len__(self):
        return 24

    def __getitem__(self, key):
        return asyncio.run(fetch(key))


def main():
    for batch in DataLoader(Lake(), batch_size=4, num_workers=2):
        print(batch.tolist(), flush=True)


if __name__ == "__main__":
    main()
