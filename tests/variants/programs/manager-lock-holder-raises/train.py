import multiprocessing as mp


def publish(results, guard, name):
    guard.acquire()
    results[name] = results["baseline"] + 1
    guard.release()


def main():
    with mp.Manager() as manager:
        results, guard = manager.dict(), manager.Lock()
        child = mp.Process(target=publish, args=(results, guard, "tuned"))
        child.start()
        child.join()
        with guard:
            print(dict(results))


if __name__ == "__main__":
    main()
