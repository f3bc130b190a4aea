import asyncio
import threading

import torch
from torch.utils.data import DataLoader


class Uploader:
    def __init__(self):
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever).start()

    def send(self, value):
        self.loop.call_soon_threadsafe(print, value)


if __name__ == "__main__":
    loader = DataLoader(torch.randn(32, 2), batch_size=8, num_workers=1, persistent_workers=True)
    uploader = Uploader()
    for _epoch in range(2):
        for batch in loader:
            uploader.send(batch.mean().item())
