import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Mel(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(16))
        self.bank = nn.Parameter(torch.rand(16, 4), requires_grad=False)

    def forward(self, x):
        return (x * self.window) @ self.bank


class Audio(Dataset):
    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 32

    def __getitem__(self, i):
        return self.transform(torch.randn(16))


if __name__ == "__main__":
    net = nn.Linear(4, 1)
    opt = torch.optim.SGD(net.parameters(), lr=0.1)
    loader = DataLoader(
        Audio(nn.Sequential(Mel(), nn.Dropout(0.1))),
        batch_size=8,
        num_workers=1,
        multiprocessing_context="spawn",
        persistent_workers=True,
    )
    for _epoch in range(2):
        for x in loader:
            net(x).sum().backward()
            opt.step()
