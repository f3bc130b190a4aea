import multiprocessing as mp

from serving import launch

ready = launch(mp.get_context("spawn"))
ready.wait()
print("training")
