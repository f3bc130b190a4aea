import multiprocessing
import sqlite3


def store(row):
    own = sqlite3.connect("cache.db", timeout=3600)
    own.execute("insert into rows values (?)", (row,))
    own.commit()  # <- here


if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        connection = sqlite3.connect("cache.db")
        connection.executescript("create table rows (row); insert into rows values (0), (1), (2)")
        for (row,) in connection.execute("select row from rows"):
            pool.map(store, [row])
