import threading


def main():
    quota = threading.Event()
    threading.Timer(8, quota.set).start()
    quota.wait()
    print("resumed")


if __name__ == "__main__":
    main()
