import datasets
import polars as pl


def count(row):
    return {"keys": pl.DataFrame({"key": range(row["size"])}).group_by("key").len().height}  # <- here


if __name__ == "__main__":
    count({"size": 1000})
    print(datasets.Dataset.from_dict({"size": [1000]}).map(count, num_proc=1))
