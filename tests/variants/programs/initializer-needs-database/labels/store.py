import sqlite3

NAMES = {}


def connect(path):
    NAMES.update(sqlite3.connect(path).execute("select id, name from classes"))


def name_of(number):
    return NAMES[number]
