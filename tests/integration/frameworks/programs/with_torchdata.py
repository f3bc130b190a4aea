from itertools import islice

import torch
from recipe import Tokens, announce, loss_of, small_model
from torchdata.stateful_dataloader import StatefulDataLoader


def train(batches):
    for batch in batches:
        optimizer.zero_grad()
        loss_of(model, batch).backward()
        optimizer.step()


if __name__ == "__main__":
    torch.manual_seed(0)
    model = small_model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = StatefulDataLoader(Tokens(), batch_size=2, num_workers=2)
    train(islice(loader, 3))
    state = loader.state_dict()
    loader = StatefulDataLoader(Tokens(), batch_size=2, num_workers=2)
    loader.load_state_dict(state)
    train(loader)
    announce(*model.parameters(), torch.get_rng_state())
