"""The other ranks keep waiting for one."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from hangdoctor.analyze.graph import WaitGraph
from hangdoctor.findings.loader_times import loader_locations, timed_loaders
from hangdoctor.findings.ranks.lateness import slow_ranks
from hangdoctor.findings.ranks.profiles import ExtraLine, count, extra_lines
from hangdoctor.findings.rule import Rule
from hangdoctor.libraries.frames import function_of, short_path, user_frames
from hangdoctor.model.cluster import rank_list
from hangdoctor.model.dataloader import Loader
from hangdoctor.model.frames import Frame
from hangdoctor.model.rank_times import RankTime, RankTimes
from hangdoctor.model.report import Finding, Fix, Location
from hangdoctor.model.units import duration

# Further lines are shown if they take this much of what the first does.
_ALSO_SHOWN = 1 / 3
# So many further slow ranks get their own lines.
_ELSEWHERE = 2
_SHARE_OUT = Fix("share that work out evenly over the ranks. If one must do it alone, do it less often.")
_TAKE_OUT = Fix("make that quicker or rarer, or hand it to a background thread so that the step need not wait.")
_EVEN_DATA = Fix("spread the slow samples or files evenly over the ranks, or make them quicker to load.")


def match(graph: WaitGraph) -> Finding | None:
    times, watch = graph.snapshot.rank_times, graph.snapshot.watch
    # A job that hangs or crashes has more pressing things to hear.
    if not times or watch.verdict == "hang" or (watch.verdict == "failed" and not watch.ended_by):
        return None
    slow = slow_ranks(times)
    quick = [rank for rank in times.ranks if rank not in slow and rank.excess_s <= 0]
    if not (slow and quick):
        return None
    lines = _lines(slow[0], quick)
    if loader := _slow_loader(graph, slow[0], quick):
        reason = f"Rank {slow[0].rank} spends the extra time waiting for its DataLoader of {loader.dataset}"
        reason += f" ({duration(loader.waited_s)} in all)."
        places = _loading_places(graph, loader, lines)
        more = Fix("load ahead in more workers:", f"DataLoader(..., num_workers={max(4, 2 * loader.workers)})")
        fixes: tuple[Fix, ...] = (_EVEN_DATA,) if loader.iterable else (_EVEN_DATA, more)
    else:
        reason, places, fixes = _reason(graph, slow[0], quick, lines), _places(graph, lines), _fixes(lines)
    others = {rank.rank: graph.location(own[0].frame) for rank in slow[1:] if (own := _lines(rank, quick))}
    elsewhere = [] if loader else [(rank, place) for rank, place in others.items() if place not in places][:_ELSEWHERE]
    asides = [f"Rank {rank} loses most at {place.file}:{place.line}." for rank, place in elsewhere]
    return Finding(
        rule=RULE.name,
        confidence="likely" if loader or (lines and lines[0].is_clear) else "possible",
        summary=" ".join([_loss(times, slow, quick), reason, *asides, *_limits(times)]),
        locations=tuple(dict.fromkeys([*places[:1], *(place for _, place in elsewhere), *places[1:]])),
        evidence=() if loader else tuple(_inside(lines)),
        fixes=fixes,
        advice=True,
    )


def _loss(times: RankTimes, slow: Sequence[RankTime], quick: Sequence[RankTime]) -> str:
    others = rank_list(rank.rank for rank in quick)
    lost_s = slow[0].late.seconds
    return (
        f"{others} kept waiting for {rank_list(rank.rank for rank in slow)}, which cost about {duration(lost_s)}, "
        f"{lost_s / times.watched_s:.0%} of the {duration(times.watched_s)} measured."
    )


def _lines(rank: RankTime, quick: Sequence[RankTime]) -> list[ExtraLine]:
    lines = extra_lines(rank.samples, [sample for other in quick for sample in other.samples])
    return [line for line in lines if line.share >= _ALSO_SHOWN * lines[0].share]


def _computes(line: ExtraLine) -> bool:
    return sum(sample.running for sample in line.samples) >= count(line.samples) / 2


def _reason(graph: WaitGraph, rank: RankTime, quick: Sequence[RankTime], lines: Sequence[ExtraLine]) -> str:
    if not lines:
        return f"No line stands out in the {count(rank.samples)} samples of rank {rank.rank}."
    line, quick_count = lines[0], sum(count(other.samples) for other in quick)
    doing = "computes" if _computes(line) else "waits (for I/O, a timer or a lock)"
    call = "".join(f" (called from {place.file}:{place.line})" for place in map(graph.location, _caller(line)))
    compared = f", and a quick rank in {line.quick_hits} of {quick_count}" if quick_count else ""
    return (
        f"Rank {rank.rank} {'spends' if line.is_clear else 'may spend'} the extra time at this line{call}, where it "
        f"{doing}. It was there in {count(line.samples)} of {count(rank.samples)} samples{compared}."
    )


def _caller(line: ExtraLine) -> list[Frame]:
    """Return the user's call that most often led to a line, if there is one."""
    return user_frames(line.samples[0].frames)[1:2]


def _places(graph: WaitGraph, lines: Sequence[ExtraLine]) -> list[Location]:
    """Return the line, the user's call that led there, and the next line that takes much time."""
    if not lines:
        return []
    return list(map(graph.location, (lines[0].frame, *_caller(lines[0]), *(line.frame for line in lines[1:2]))))


def _fixes(lines: Sequence[ExtraLine]) -> tuple[Fix, ...]:
    return (_TAKE_OUT,) if lines and not _computes(lines[0]) else (_SHARE_OUT,)


def _inside(lines: Sequence[ExtraLine]) -> list[str]:
    """Return a sentence on the library's function below the line, since under a framework that may be all there is."""
    if not lines or (frame := lines[0].samples[0].frames[0]).user or frame == lines[0].frame:
        return []
    return [f"Below that line it was most often in {function_of(frame)} ({short_path(frame)}:{frame.line})."]


def _limits(times: RankTimes) -> list[str]:
    if len(times.ranks) >= times.world_size:
        return []
    return [f"Only {len(times.ranks)} of {times.world_size} ranks, on one machine, were compared."]


def _slow_loader(graph: WaitGraph, rank: RankTime, quick: Sequence[RankTime]) -> Loader | None:
    """Return the rank's slowest loader, if its longer waits for batches make up most of its lateness."""
    by_pid: dict[int, list[Loader]] = {}
    for loader in timed_loaders(graph):
        by_pid.setdefault(loader.pid, []).append(loader)
    own_s = sum(map(_waited_s, by_pid.get(rank.pid, ())))
    others_s = [sum(map(_waited_s, by_pid[other.pid])) for other in quick if other.pid in by_pid]
    if own_s - median(others_s or [0.0]) < rank.late.seconds / 2:
        return None
    return max(by_pid[rank.pid], key=_waited_s)


def _waited_s(loader: Loader) -> float:
    """Return the waits for a loader's batches but the very first, which is start-up."""
    return loader.waited_s - sum(seconds for epoch, seconds in loader.first_batches if epoch == 1)


def _loading_places(graph: WaitGraph, loader: Loader, lines: Sequence[ExtraLine]) -> list[Location]:
    if not loader.workers:
        return [*_places(graph, lines), *loader_locations(graph, loader)][:3]
    fetching = loader.starvation.samples if loader.starvation else ()
    in_workers = extra_lines([sample for sample in fetching if sample.frames], [])
    return [*_places(graph, in_workers[:1]), *loader_locations(graph, loader)]


RULE = Rule(
    name="slow-rank",
    kind="advice",
    what="The other ranks keep waiting for one that takes longer over its steps.",
    why=(
        "A collective ends only when every rank has joined it, so the job runs at the pace of its slowest rank. What "
        "one rank does alone, such as logging, evaluating, saving or loading harder samples, holds up all of them."
    ),
    recognised=(
        "Four times a second, all ranks of a machine note at the same moment how far torch's flight recorder has got. "
        "A rank is late when others are in a collective that it has not reached. The advice appears when a rank is "
        "late time after time, for at least 3 s, and for 15% of the run more than it waits itself. The line is "
        "where its stacks differ most from a quick rank's. Start-up, one long wait, ranks that take turns at being "
        "late and ranks that only queue for a core get no advice."
    ),
    references=(
        (
            "PyTorch: skewed processing speeds in DDP",
            "https://docs.pytorch.org/tutorials/intermediate/ddp_tutorial.html#skewed-processing-speeds",
        ),
    ),
    match=match,
)
