import multiprocessing
import os

from tokenizers import Tokenizer, models

os.environ["TOKENIZERS_PARALLELISM"] = "true"
tokenizer = Tokenizer(models.WordLevel({"word": 0}, unk_token="word"))


def encode(size):
    return len(tokenizer.encode_batch(["word"] * size))  # <- here


if __name__ == "__main__":
    encode(64)
    with multiprocessing.Pool(1) as pool:
        print(pool.map(encode, [64]))
