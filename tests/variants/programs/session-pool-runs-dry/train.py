from concurrent.futures import ThreadPoolExecutor

from serving.sessions import Sessions


def main():
    sessions = Sessions(2)
    with ThreadPoolExecutor(2) as pool:
        for score in pool.map(sessions.score, ["ab", "", "abc", "", "abcd", "a", "bc"]):
            print(score, flush=True)


if __name__ == "__main__":
    main()
