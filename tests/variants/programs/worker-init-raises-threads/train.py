import torch
from torch.utils.data import DataLoader, Dataset


class Volumes(Dataset):
    def __init__(self):
        self.data = torch.rand(8, 500, 500).log1p()

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        return (self.data[index] * 2).tanh()[:4, :4]


def configure(_):
    torch.set_num_threads(2)


def main():
    torch.set_num_threads(2)
    for batch in DataLoader(Volumes(), batch_size=2, num_workers=1, worker_init_fn=configure):
        print(batch.mean().item(), flush=True)


if __name__ == "__main__":
    main()
