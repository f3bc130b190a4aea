"""forward() asks its first parameter for the dtype, and a replica has no parameters."""

import torch
from cpu_replicas import DataParallel  # nn.DataParallel, made to run without GPUs


class Head(torch.nn.Linear):
    def forward(self, rows):
        dtype = next(self.parameters()).dtype  # <- here
        return super().forward(rows.to(dtype))


model = DataParallel(Head(4, 1), device_ids=[0, 1])
print("output", model(torch.rand(6, 4)).sum().item())
