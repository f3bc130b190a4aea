import time

TABLE = []
for i in range(20):
    time.sleep(0.1)
    TABLE.append(i)
