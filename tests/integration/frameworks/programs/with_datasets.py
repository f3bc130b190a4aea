from datasets import Dataset
from recipe import announce, decode


def tokenize(row):
    return {"tokens": decode(row["index"])}


if __name__ == "__main__":
    rows = Dataset.from_dict({"index": list(range(32))}).map(tokenize, num_proc=2)
    announce(rows.to_dict())
