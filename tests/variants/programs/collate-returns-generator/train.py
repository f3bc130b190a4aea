import runkit
import torch
from torch.utils.data import DataLoader


def collate(samples):
    lengths = (len(s) for s in samples) if len({len(s) for s in samples}) > 1 else None
    return torch.nn.utils.rnn.pad_sequence(samples, True), lengths


runkit.handle_preemption()
runkit.heartbeat()
loader = DataLoader([torch.ones(3 + (i == 13)) for i in range(20)], batch_size=4, num_workers=1, collate_fn=collate)
for x, _lengths in loader:
    print(x.shape, flush=True)
