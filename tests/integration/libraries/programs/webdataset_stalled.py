import socket

import webdataset

# It takes connections, and never answers.
listener = socket.create_server(("127.0.0.1", 0))
url = f"http://127.0.0.1:{listener.getsockname()[1]}/shard.tar"
shards = webdataset.WebDataset(f"pipe:curl -sfL {url}", shardshuffle=False, empty_check=False)
for sample in shards:  # <- here
    print(sample)
