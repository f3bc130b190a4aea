import torch
from accelerate import Accelerator
from recipe import Tokens, announce, loss_of, small_model

if __name__ == "__main__":
    torch.manual_seed(0)
    accelerator, model = Accelerator(cpu=True), small_model()
    loader = torch.utils.data.DataLoader(Tokens(), batch_size=4, shuffle=True, num_workers=2)
    model, optimizer, loader = accelerator.prepare(model, torch.optim.Adam(model.parameters(), lr=0.01), loader)
    for batch in loader:
        optimizer.zero_grad()
        accelerator.backward(loss_of(model, batch))
        optimizer.step()
    announce(*model.parameters(), torch.get_rng_state())
