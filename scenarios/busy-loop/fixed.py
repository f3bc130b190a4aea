"""Bound the number of tries, and decide what happens when they run out."""

import random

labels = ["cat"] * 8


def negative_for(anchor):
    for _ in range(100):
        other = random.randrange(len(labels))
        if labels[other] != labels[anchor]:
            return other
    return None


for anchor in range(len(labels)):
    print("pair", anchor, negative_for(anchor))
