"""The loop spends its time waiting for one read per sample."""

import time

from torch.utils.data import DataLoader, Dataset


def download(key):
    time.sleep(0.06)  # stands for a request to an object store
    return f"image {key}"


class Images(Dataset):
    def __len__(self):
        return 160

    def __getitem__(self, index):
        image = download(index)  # <- here
        return image.upper()


if __name__ == "__main__":
    for batch in DataLoader(Images(), batch_size=4, num_workers=0):
        time.sleep(0.03)  # stands for a training step
        print("trained on", len(batch), "images")
