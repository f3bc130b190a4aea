"""Batches, steps and ranks, with the real torch."""

import sys

import pytest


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
    assert not main.usages
    assert (main.rank, main.world_size) == (0, 1)


def test_compiled_code_has_the_same_graphs_and_warnings_and_is_counted(probed):
    code = """
        import queue, torch, warnings
        from torch._dynamo.utils import counters
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        losses = queue.Queue()
        @torch.compile(backend="eager")
        def step(batch):
            loss = model(batch).sum()
            losses.put(1)
            (loss * losses.get()).backward()
            optimizer.step()
        @torch.compile(backend="eager")
        def time_limited(batch):
            signal.alarm(0)
            return batch + 1
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for batch in (batches := iter(torch.utils.data.DataLoader(torch.ones(5, 2)))):
                step(batch)
        print(dict(counters["stats"]), sum(counters["graph_break"].values()), counters["frames"]["total"])
        print([str(warning.message) for warning in caught], sorted(vars(batches)), time_limited(batch))
    """
    probed.start(code)
    bare = probed.jobs.start(sys.executable, "train.py")

    assert (probed.job.finish(), bare.finish()) == (0, 0), probed.job.err
    assert probed.job.out == bare.out
    assert [probed.total(counter) for counter in ("batches", "steps", "items")] == [5, 5, 5]


def _loop_with_clock(probed, seconds_of_sample, batches):
    """Take some batches of 1,000 while only the dataset moves the probe's clock. Return the meter and its readings."""
    probed.start(
        f"""
        from itertools import islice
        from torch.utils.data import DataLoader
        now, readings = [1.0], []
        timing = sys.modules["_hangdoctor_probe"].MODULES["_hangdoctor_probe.dataloader.timing"]
        timing.monotonic = lambda: readings.append(0) or now[0]
        class Samples:
            def __len__(self): return 1000
            def __getitem__(self, index):
                now[0] += {seconds_of_sample}
                return index
        assert [int(batch) for batch in islice(DataLoader(Samples()), {batches})] == list(range(1000))[:{batches}]
        print("readings", len(readings), flush=True)
        hang()
        """
    )
    (pid,) = probed.jobs.ready()
    assert probed.total("batches") == (batches or 1000)
    (meter,) = probed.channel.meters()[pid]
    assert meter.batches == (batches or 1000)
    return meter, int(probed.job.out.split("readings")[1].split()[0])


@pytest.mark.parametrize(("batches", "waited_s"), [(None, 0.04), (900, 0.036)], ids=["whole", "left early"])
def test_a_very_quick_loop_is_counted_exactly_and_timed_by_a_few_of_its_batches(probed, batches, waited_s):
    meter, readings = _loop_with_clock(probed, "40e-6", batches)

    assert meter.waited_s == pytest.approx(waited_s, abs=0.01 if batches else 1e-6)
    assert readings < 1100


def test_every_batch_of_an_ordinary_loop_is_timed(probed):
    meter, _ = _loop_with_clock(probed, "7 if index == 50 else 1e-3", 100)

    assert (meter.longest_s, meter.waited_s) == pytest.approx((7, 7.099))


def test_a_quick_loop_that_turns_slow_misses_one_wait(probed):
    meter, _ = _loop_with_clock(probed, "20e-6 if index < 100 else 7 if index == 900 else 1", None)

    assert (meter.longest_s, meter.waited_s) == pytest.approx((7, 905), abs=0.1)


def test_steps_are_counted_on_a_torch_without_step_hooks(probed):
    package = probed.jobs.folder / "torch/optim"
    package.mkdir(parents=True)
    (package.parent / "__init__.py").touch()
    (package / "optimizer.py").write_text(
        "class Optimizer:\n    def __init__(self): self._hook_for_profile()\n    def _hook_for_profile(self): pass\n"
    )
    probed.run(
        """
        from torch.optim.optimizer import Optimizer
        class Descent(Optimizer):
            def step(self): return "loss"
        class Inheriting(Descent): pass
        assert [optimizer.step() for optimizer in (Descent(), Descent(), Inheriting())] == ["loss"] * 3
        """
    )

    assert probed.total("steps") == 3
