import time


def main():
    opens_at = time.monotonic() + 10
    while time.monotonic() < opens_at:
        print("waiting for a free device", flush=True)
        time.sleep(1)
    print("trained")


if __name__ == "__main__":
    main()
