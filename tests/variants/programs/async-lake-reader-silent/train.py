import asyncio
import subprocess
import sys

from torch.utils.data import DataLoader, Dataset


class Lake(Dataset):
    def __init__(self, port):
        self.port = port

    def __len__(self):
        return 20

    async def read(self, key):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(b"%d\n" % key)
        line = await reader.readline()
        writer.close()
        return int(line)

    def __getitem__(self, key):
        return asyncio.run(self.read(key))


def main():
    mirror = subprocess.Popen([sys.executable, "mirror.py"], stdout=subprocess.PIPE)
    lake = Lake(int(mirror.stdout.readline()))
    for batch in DataLoader(lake, batch_size=4, num_workers=1, multiprocessing_context="spawn"):
        print(batch.tolist(), flush=True)
    mirror.kill()


if __name__ == "__main__":
    main()
