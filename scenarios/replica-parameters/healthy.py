"""The parameters are listed outside forward(), where the model is no replica."""

import torch
from cpu_replicas import DataParallel  # nn.DataParallel, made to run without GPUs


class Head(torch.nn.Linear):
    def forward(self, rows):
        return super().forward(rows)


model = DataParallel(Head(4, 1), device_ids=[0, 1])
dtype = next(model.parameters()).dtype
print("output", model(torch.rand(6, 4, dtype=dtype)).sum().item())
