import json
import logging
from multiprocessing import get_context as context_for

LINES = ['{"x": 1}', '{"x": 2}', '{"x": 3', '{"x": 4}']


def parse(lines, rows):
    try:
        for line in lines:
            rows.put(json.loads(line))
        rows.put(None)
    except ValueError:
        logging.warning("parser stopped")


def main():
    ctx = context_for("spawn")
    with ctx.Manager() as manager:
        rows = manager.Queue()
        ctx.Process(target=parse, args=(LINES, rows)).start()
        total = 0
        for row in iter(rows.get, None):
            total += row["x"]
            print(total, flush=True)


if __name__ == "__main__":
    main()
