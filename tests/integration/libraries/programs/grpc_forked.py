import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

# With its handlers for a fork switched on, this child would not hang.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

import grpc


def serve(addresses):
    methods = {"Echo": grpc.unary_unary_rpc_method_handler(lambda request, _: request)}
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("echo", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    addresses.put(f"127.0.0.1:{port}")
    server.wait_for_termination()


def ask(address):
    return channel.unary_unary("/echo/Echo")(b"child")  # <- here


if __name__ == "__main__":
    addresses = multiprocessing.SimpleQueue()
    multiprocessing.Process(target=serve, args=(addresses,), daemon=True).start()
    address = addresses.get()
    channel = grpc.insecure_channel(address)
    channel.unary_unary("/echo/Echo")(b"parent")
    with multiprocessing.Pool(1) as pool:
        print(pool.map(ask, [address]))
