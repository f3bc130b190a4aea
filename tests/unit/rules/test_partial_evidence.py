"""Every field with a default is optional evidence: whichever are missing, there is still a report."""

import dataclasses
import itertools
import random
from functools import cache
from typing import get_args

import msgspec
import pytest
from msgspec.structs import replace

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.analyze.progress import judge, may_be_only_slow
from hangdoctor.model.snapshot import Verdict
from hangdoctor.render import github, html, json, junit, markdown, terminal
from hangdoctor.report import causes, diagnosis
from hangdoctor.report.diagnosis import diagnose
from hangdoctor.rules.catalog import CATALOG
from hangdoctor.rules.locks import lock_cycle
from tests.support.recordings import PROGRAMS, RECORDED, recorded

ORIGINS = ("run", "attach", "text")
SITUATIONS = list(itertools.product(get_args(Verdict), ORIGINS))

fields_of = cache(msgspec.structs.fields)


def thinned(value, chance, blind_to):
    """Lose single fields and items by chance, and some fields everywhere, as when a source of evidence is missing."""
    if isinstance(value, msgspec.Struct):
        fields = fields_of(type(value))
        kept = (field.name for field in fields if field.required or not (chance() or blind_to(type(value), field.name)))
        return type(value)(**{name: thinned(getattr(value, name), chance, blind_to) for name in kept})
    if isinstance(value, dict):
        return {key: thinned(item, chance, blind_to) for key, item in value.items() if not chance()}
    if isinstance(value, tuple) and value and isinstance(value[0], msgspec.Struct):
        return tuple(thinned(item, chance, blind_to) for item in value if not chance())
    return value


def partial(snapshot, verdict, origin, seed):
    dice = random.Random(seed)
    single, everywhere = dice.choice((0, 0.02, 0.1)), dice.choice((0.03, 0.1, 0.2))
    snapshot = thinned(snapshot, lambda: dice.random() < single, cache(lambda *_: dice.random() < everywhere))
    return replace(snapshot, origin=origin, watch=replace(snapshot.watch, verdict=verdict))


@pytest.mark.parametrize("program", RECORDED, ids=lambda program: program.name)
def test_a_snapshot_that_lacks_some_evidence_is_judged_diagnosed_and_rendered(program):
    whole, turn = recorded(program), RECORDED.index(program)
    # The programs take the situations in turn. Most rules are asked only about hangs, so each gets one of those too.
    situations = SITUATIONS[turn % len(SITUATIONS)], ("hang", ORIGINS[turn % len(ORIGINS)])
    for number, (verdict, origin) in enumerate(situations):
        snapshot = partial(whole, verdict, origin, seed=f"{program.name} {number}")

        judge(WaitGraph(snapshot), prompts_are_held=True)
        may_be_only_slow(WaitGraph(snapshot))
        report = diagnose(snapshot)

        assert (report.verdict, report.gaps) == (verdict, snapshot.gaps)
        assert all(renderer.render(report) for renderer in (html, json, junit, markdown, terminal))
        assert terminal.render(report, show_all=True)
        github.annotation(report, snapshot.cwd)
        github.step_summary(report)


def test_a_snapshot_without_sources_has_no_rule_fail():
    for program in RECORDED:
        snapshot = replace(recorded(program), sources={})

        assert diagnose(snapshot).gaps == snapshot.gaps, program.name


@pytest.mark.parametrize(("kind", "confidence"), [("hang", "likely"), ("advice", "proven")])
def test_a_rule_that_raises_costs_only_that_rule_and_the_report_says_so(monkeypatch, kind, confidence):
    snapshot = recorded(PROGRAMS / "backward-hook-relocks")
    broken = dataclasses.replace(lock_cycle.RULE, name="broken", kind=kind, match=lambda job: 1 / 0)
    for module in (causes, diagnosis):
        monkeypatch.setattr(module, "CATALOG", (broken, *CATALOG))

    report = diagnose(snapshot)

    assert (report.findings[0].rule, report.findings[0].confidence) == ("lock-cycle", confidence)
    assert report.gaps[-1] == "hangdoctor could not check for broken: that rule has a bug (ZeroDivisionError)."
