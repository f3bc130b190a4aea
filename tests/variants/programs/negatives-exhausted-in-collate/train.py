import torch
from recsys.sampling import with_negatives
from torch.utils.data import DataLoader


def main():
    users = [list(range(2 + user % 5)) for user in range(40)]
    users[29] = list(range(10))
    model = torch.nn.Embedding(10, 4)
    loader = DataLoader(users, batch_size=4, num_workers=2, collate_fn=with_negatives, persistent_workers=True)
    for batch in loader:
        print(model(batch).sum().item(), flush=True)


if __name__ == "__main__":
    main()
