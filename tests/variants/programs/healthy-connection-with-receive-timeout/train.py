import multiprocessing as mp
import socket
import struct


def worker(connection):
    print(connection.recv())


if __name__ == "__main__":
    ours, theirs = mp.Pipe()
    child = mp.Process(target=worker, args=(theirs,))
    child.start()
    with socket.fromfd(ours.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as same:
        same.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 7, 0))
    try:
        ours.recv()
    except BlockingIOError:
        ours.send("no requests, so stop")
    child.join()
