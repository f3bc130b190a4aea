import multiprocessing
import sqlite3


def store(row):
    own = sqlite3.connect("cache.db", timeout=3600)
    own.execute("insert into rows values (?)", (row,))  # <- here
    own.commit()


if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        connection = sqlite3.connect("cache.db")
        connection.execute("create table rows (row)")
        connection.execute("insert into rows values (0)")
        pool.map(store, [1])
