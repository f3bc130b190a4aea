import requests
from server import serve

url = serve()
session = requests.Session()
session.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=2, pool_block=True))
for _ in range(3):
    response = session.get(url, stream=True)  # <- here
    print(response.status_code)
