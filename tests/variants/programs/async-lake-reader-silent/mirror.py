import socket

server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
clients = []
while True:
    client, _ = server.accept()
    clients.append(client)
    key = client.recv(64)
    if int(key) != 13:
        client.sendall(key)
