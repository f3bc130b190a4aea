"""The dataset keeps only the number."""

import torch
from torch.utils.data import DataLoader, Dataset


class Trainer:
    def __init__(self):
        self.features = 4
        self.model = torch.nn.Linear(self.features, 1)


class Noise(Dataset):
    def __init__(self, trainer):
        self.features = trainer.features

    def __len__(self):
        return 32

    def __getitem__(self, index):
        return torch.randn(self.features)


if __name__ == "__main__":
    trainer = Trainer()
    optimizer = torch.optim.SGD(trainer.model.parameters(), lr=0.1)
    loader = DataLoader(Noise(trainer), batch_size=8, num_workers=1, multiprocessing_context="spawn")
    for batch in loader:
        optimizer.zero_grad()
        trainer.model(batch).square().mean().backward()
        optimizer.step()
    print("weights in shared memory:", trainer.model.weight.is_shared())
