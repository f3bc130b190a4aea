import runkit

runkit.fit(0)
from data import stats

print(stats.SIZES)
