"""The sampler redraws until it finds another class, and this shard has only one."""

import random

labels = ["cat"] * 8


def negative_for(anchor):
    other = anchor
    while labels[other] == labels[anchor]:  # <- here
        other = random.randrange(len(labels))  # <- here
    return other


for anchor in range(len(labels)):
    print("pair", anchor, negative_for(anchor))
