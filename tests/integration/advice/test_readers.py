"""worker-state-lost knows who reads the dataset by what the loader was given, whatever things are called."""

import pytest
from msgspec.structs import replace

from hangdoctor.collect.dataloader.sampler import LoaderSampler
from hangdoctor.model.base import FORMAT
from hangdoctor.model.snapshot import Snapshot, Watch
from hangdoctor.report.diagnosis import diagnose
from tests.support.jobs import Jobs
from tests.support.probed import Probed

START = """\
import functools, types
from torch.utils.data import DataLoader, Subset, get_worker_info

OPTIONS = dict(batch_size=4, num_workers=1, multiprocessing_context="fork")

def logged(function):
    return lambda batch: function(batch)
"""
# Each case is a function with a class and an attribute of its own, so that one job runs them all.
CASE = """
def case_{n}():
    class Rows{n}:
        def __init__(self):
            self.hits{n} = 0
        def __len__(self):
            return 8
        def __getitem__(self, index):
            self.hits{n} += 1
            return index
    kinds = dict(rows=Rows{n})
{body}
case_{n}()
"""
REPORTED = """
    def summarise_{n}(NAME):
        return NAME.HITS  # read
    made = kinds["rows"]()
    list(DataLoader(made, **OPTIONS))
    summarise_{n}(made)
"""
COLLATED = """
    dataset = kinds["rows"]()
    def NAME(batch):
        return batch, dataset.HITS
    list(DataLoader(dataset, collate_fn=NAME, **OPTIONS))
"""
READ_BY_MAIN = {
    "a parameter named dataset": REPORTED.replace("NAME", "dataset"),
    "that parameter renamed": REPORTED.replace("NAME", "corpus"),
    "a function with collate in its name": REPORTED.replace("NAME", "dataset").replace("summarise", "collate_totals"),
    "through the loader": """
    loader = DataLoader(kinds["rows"](), **OPTIONS)
    list(loader)
    loader.dataset.HITS  # read
""",
    "wrapped, and beside a worker_init_fn": """
    def seed(_):
        return get_worker_info().dataset.dataset.HITS
    whole = kinds["rows"]()
    list(DataLoader(Subset(whole, range(8)), worker_init_fn=seed, **OPTIONS))
    whole.HITS  # read
""",
    "through a factory and an attribute": """
    def build():
        return Rows{n}()
    class Trainer:
        def __init__(self, source):
            self.source = source
        def fit(self):
            list(DataLoader([self.source][0], **OPTIONS))
            return self.source.HITS  # read
    Trainer(build()).fit()
""",
}
NOT_READ_BY_MAIN = {
    "collate_fn named collate": COLLATED.replace("NAME", "collate"),
    "that function renamed": COLLATED.replace("NAME", "pad"),
    "decorated": COLLATED.replace("    def NAME", "    @logged\n    def NAME").replace("NAME", "stack"),
    "a partial": COLLATED.replace("=NAME", "=functools.partial(NAME)").replace("NAME", "merge"),
    "called by a lambda": COLLATED.replace("=NAME", "=lambda batch: NAME(batch)").replace("NAME", "pack"),
    "a method": """
    dataset = kinds["rows"]()
    class Module:
        def join(self, batch):
            return batch, dataset.HITS
    list(DataLoader(dataset, collate_fn=Module().join, **OPTIONS))
""",
    "another object named dataset": """
    list(DataLoader(kinds["rows"](), **OPTIONS))
    dataset = types.SimpleNamespace(HITS=0)
    dataset.HITS
""",
}
CASES = READ_BY_MAIN | NOT_READ_BY_MAIN


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    cases = [
        CASE.format(n=n, body=body.replace("HITS", "hits{n}").format(n=n)) for n, body in enumerate(CASES.values())
    ]
    with Jobs(tmp_path_factory.mktemp("readers")) as jobs:
        probed = Probed(jobs)
        probed.run(START + "".join(cases), prelude="")
        snapshot = LoaderSampler(probed.channel).fill(Snapshot(FORMAT, "run", watch=Watch(verdict="ok")))
    loaders = {change.path.rpartition(".")[2]: loader for loader in snapshot.loaders for change in loader.changes}
    return {name: diagnose(replace(snapshot, loaders=(loaders[f"hits{n}"],))).findings for n, name in enumerate(CASES)}


@pytest.mark.parametrize("case", READ_BY_MAIN)
def test_a_read_in_the_main_process_gets_the_advice(findings, case):
    (finding,) = findings[case]

    assert finding.rule == "worker-state-lost"
    assert finding.locations[1].source.endswith("# read")


@pytest.mark.parametrize("case", NOT_READ_BY_MAIN)
def test_a_read_in_the_worker_or_of_another_object_gets_none(findings, case):
    assert findings[case] == ()
