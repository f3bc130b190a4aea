import asyncio as aio


async def judge(todo, scores):
    while True:
        answer = await todo.get()
        try:
            await aio.sleep(0.01)
            scores.append(float(answer))
            todo.task_done()
        except ValueError:
            scores.append(0.0)


async def evaluate(answers):
    todo, scores = aio.Queue(), []
    judges = [aio.create_task(judge(todo, scores)) for _ in range(3)]
    for answer in answers:
        todo.put_nowait(answer)
    await todo.join()
    for task in judges:
        task.cancel()
    return scores


def main():
    print(aio.run(evaluate(["1", "0.5", "n/a", "0.25"])))


if __name__ == "__main__":
    main()
