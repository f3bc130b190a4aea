import urllib3
from server import serve

url = serve()
http = urllib3.PoolManager(maxsize=2, block=True)
for _ in range(3):
    response = http.request("GET", url, preload_content=False)  # <- here
    print(response.status)
