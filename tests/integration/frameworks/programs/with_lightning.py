import lightning
import torch
from recipe import Tokens, announce, loss_of, small_model


class Learner(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = small_model()

    def training_step(self, batch):
        return loss_of(self.model, batch)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.01)


if __name__ == "__main__":
    torch.manual_seed(0)
    learner = Learner()
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=2, logger=False, enable_checkpointing=False)
    trainer.fit(learner, torch.utils.data.DataLoader(Tokens(), batch_size=4, shuffle=True, num_workers=2))
    announce(*learner.parameters(), torch.get_rng_state())
