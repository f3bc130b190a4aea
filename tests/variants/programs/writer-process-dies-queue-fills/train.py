import json
import multiprocessing as mp

import torch


def write(records):
    with open("predictions.jsonl", "w") as out:
        for record in iter(records.get, None):
            out.write(json.dumps(record) + "\n")


def main():
    records = mp.Queue(4)
    writer = mp.Process(target=write, args=(records,))
    writer.start()
    model = torch.nn.Linear(3, 1)
    for step, batch in enumerate(torch.utils.data.DataLoader(torch.randn(200, 3), batch_size=4)):
        tags = {"hard"} if step == 9 else []
        records.put({"mean": model(batch).mean().item(), "tags": tags})
    records.put(None)
    writer.join()


if __name__ == "__main__":
    main()
