"""What the framework jobs share: data with a hang to plant, and a digest of the result."""

import hashlib
import sys
import threading

cache_lock = threading.Lock()


def decode(index):
    """Return a sample's tokens. With --hang, one sample takes a lock that its caller holds."""
    with cache_lock:
        if index == 21 and "--hang" in sys.argv:
            repair()
    return [(7 * index + position) % 50 for position in range(8)]


def repair():
    with cache_lock:  # planted
        pass


class Tokens:
    def __len__(self):
        return 32

    def __getitem__(self, index):
        import torch

        # The noise makes the result depend on each worker's random state.
        tokens = (torch.tensor(decode(index)) + torch.randint(3, (8,))) % 50
        return {"input_ids": tokens, "labels": tokens}


def small_model():
    import torch

    return torch.nn.Sequential(torch.nn.Embedding(50, 8), torch.nn.Dropout(0.1), torch.nn.Linear(8, 50))


def loss_of(model, batch):
    import torch

    return torch.nn.functional.cross_entropy(model(batch["input_ids"]).transpose(1, 2), batch["labels"])


def announce(*values):
    """Print a digest of every bit of the values."""
    data = b"".join(v.detach().numpy().tobytes() if hasattr(v, "detach") else repr(v).encode() for v in values)
    print("result", hashlib.sha256(data).hexdigest())
