"""Batches, steps and ranks, with the real torch."""


def test_batches_steps_and_waits_are_counted_and_loader_plumbing_is_not(probed):
    probed.start(
        """
        import torch
        from torch.utils.data import DataLoader
        import inspect
        assert "num_workers" in inspect.getfullargspec(DataLoader.__init__).args
        assert "num_workers" in DataLoader.__init__.__annotations__
        weight = torch.zeros(1, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.1)
        loader = DataLoader(range(6), batch_size=2, num_workers=2, multiprocessing_context="fork")
        for epoch in range(2):
            for batch in loader:
                optimizer.step()
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        class Stuck:
            def __len__(self): return 1
            def __getitem__(self, index): hang()
        thread = threading.Thread(target=lambda: list(DataLoader(Stuck())))
        thread.start()
        """,
        env={"GLOO_SOCKET_IFNAME": "lo"},
    )
    (pid,) = probed.jobs.ready()

    counts = probed.channel.read_counters()[pid]
    trainer, (asker,) = counts.pop(pid), counts.values()
    done, waiting = probed.channel.meters()[pid]
    main = probed.main()
    assert (trainer.batches, trainer.steps, probed.total("items")) == (6, 6, 0)
    assert (asker.asked > 0, asker.batches) == (True, 0)
    assert (done.batches, done.epochs, done.repeats, done.waiting_since) == (6, 2, 1, 0)
    assert 0 < done.opening_s + done.closing_s <= done.waited_s
    assert waiting.waiting_since > 0
    assert [creation.kind for creation in main.creations] == ["loader", "loader"]
    assert (main.rank, main.world_size) == (0, 1)


def test_compiled_step_has_the_same_graphs_and_is_counted(probed):
    code = """
        import torch
        from torch._dynamo.utils import counters
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        @torch.compile(backend="eager")
        def step(batch):
            model(batch).sum().backward()
            optimizer.step()
        for batch in torch.utils.data.DataLoader(torch.ones(5, 2)):
            step(batch)
        print(dict(counters["stats"]), sum(counters["graph_break"].values()), counters["frames"]["total"])
    """
    probed.run(code)
    bare = probed.jobs.python(code)

    assert bare.finish() == 0
    assert probed.job.out == bare.out
    assert (probed.total("batches"), probed.total("steps")) == (5, 5)
