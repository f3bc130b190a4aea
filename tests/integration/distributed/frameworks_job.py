"""Two ranks under a framework that part in one way, chosen by name. They are forked after the slow imports."""

import multiprocessing
import os
import socket
import sys

import torch
from torch.utils.data import DataLoader, IterableDataset

CASE = sys.argv[1]


class Stream(IterableDataset):
    def __iter__(self):
        yield from torch.ones(4 if RANK and CASE == "uneven" else 6, 4)


def with_lightning():
    import lightning
    from lightning.pytorch.utilities import rank_zero_only

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.BatchNorm1d(4)

        def training_step(self, batch):
            if CASE == "stop" and RANK and self.global_step == 2:
                self.trainer.should_stop = True
            loss = self.net(batch.expand(2, 4)).sum()
            self.log("loss", loss, on_step=CASE != "read", on_epoch=CASE == "read", sync_dist=CASE == "read")
            return loss

        def on_train_epoch_end(self):
            if CASE == "log" and self.global_rank == 0:
                self.log("norm", self.net.weight.norm(), sync_dist=True)
            self.log("bias", self.net.bias.norm(), sync_dist=True)
            if CASE == "read":
                self.all_gather(self.net.bias)
            if CASE == "decorated":
                self.keep()

        @rank_zero_only
        def keep(self):
            self.trainer.save_checkpoint("last.ckpt")

        def on_train_end(self):
            self.trainer.strategy.barrier()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    def train():
        rank_zero_only.rank = RANK
        options = {"logger": False, "enable_checkpointing": False, "max_epochs": 2}
        rows = DataLoader(Stream(), batch_size=None)
        options["callbacks"] = [lightning.pytorch.callbacks.TQDMProgressBar()] * (CASE == "read")
        lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", **options).fit(Model(), rows)

    return train


def with_transformers():
    from transformers import Trainer, TrainerCallback, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, rows):
            return {"loss": super().forward(rows).sum()}

    class Budget(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            if RANK == 1 and state.global_step == 2:
                control.should_training_stop = True

    def train():
        options = {"use_cpu": True, "ddp_backend": "gloo", "report_to": "none", "save_strategy": "no"}
        arguments = TrainingArguments("out", per_device_train_batch_size=1, **options)
        Trainer(Model(4, 1), arguments, train_dataset=[{"rows": torch.ones(4)}] * 12, callbacks=[Budget()]).train()
        torch.distributed.barrier()

    return train


def run(rank):
    global RANK
    RANK = rank
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
    train()


with socket.create_server(("127.0.0.1", 0)) as listener:
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(listener.getsockname()[1]), WORLD_SIZE="2")
os.environ.update(GLOO_SOCKET_IFNAME="lo", HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", LOCAL_WORLD_SIZE="2")
torch.set_num_threads(1)
train = with_transformers() if CASE == "control" else with_lightning()
ranks = [multiprocessing.get_context("fork").Process(target=run, args=(rank,)) for rank in (0, 1)]
for process in ranks:
    process.start()
for process in ranks:
    process.join()
