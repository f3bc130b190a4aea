import math


def main():
    weight = 3.0
    for step in range(100):
        weight -= 0.5 * weight * weight * weight
        loss = weight * weight
        if not math.isfinite(loss):
            breakpoint()
        print(step, loss, flush=True)


if __name__ == "__main__":
    main()
