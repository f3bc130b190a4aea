import multiprocessing as mp

import runkit


def pack(docs, window=16):
    pending, rows = list(docs), []
    while pending:
        row = []
        while pending and len(row) + len(pending[0]) <= window:
            row += pending.pop(0)
        if row:
            rows.append(row)
    return rows


with mp.Pool(2) as pool:
    runkit.heartbeat()
    for epoch, _rows in enumerate(pool.imap(pack, [[[0] * n] * 4 for n in (4, 8, 16, 20)])):
        runkit.fit(epoch)
