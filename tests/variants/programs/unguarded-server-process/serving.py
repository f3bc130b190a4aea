def serve(ready):
    ready.set()


def launch(ctx):
    ready = ctx.Event()
    server = ctx.Process(target=serve, args=(ready,))
    server.start()
    return ready
