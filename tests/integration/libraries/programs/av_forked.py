import multiprocessing

import av


def record(path):
    with av.open(path, "w") as file:
        stream = file.add_stream("mpeg4", width=32, height=32)
        for frame in [*(av.VideoFrame(32, 32) for _ in range(20)), None]:
            file.mux(stream.encode(frame))


def open_video(path):
    opened = av.open(path)
    opened.streams.video[0].thread_type = "FRAME"
    opened.streams.video[0].thread_count = 2
    return opened


def count(path):
    return len(list(video.decode(video=0)))  # <- here


if __name__ == "__main__":
    record("clip.mp4")
    video = open_video("clip.mp4")
    next(video.decode(video=0))
    with multiprocessing.Pool(1) as pool:
        print(pool.map(count, ["clip.mp4"]))
