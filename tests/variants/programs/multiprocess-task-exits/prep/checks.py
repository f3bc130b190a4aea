import sys


def count_fields(row):
    fields = row.split(",")
    if len(fields) != 2:
        sys.exit(1)
    return len(fields)
