"""The lines that ask Lightning for a collective, which it issues at the end of the step or the epoch."""

from __future__ import annotations

from ..runtime import event_log, stacks
from ..runtime.patching import observe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.patching import Patches

_RESULTS = "trainer.connectors.logger_connector.result"
_FRAMES = 6


def _record_metric(_: object, metric: Any, *__: object) -> None:
    # A metric of torchmetrics gathers from all ranks whatever `sync_dist` says.
    if (metric.meta.sync.should or not metric.is_tensor) and event_log.admits("deferred"):
        frames = [entry for entry in stacks.here() if not stacks.is_library(entry[0])][:_FRAMES]
        name = str.__str__(metric.meta.name)
        event_log.record("deferred", {"name": name, "address": id(metric), "frames": frames}, (metric.meta.fx, name))


def _watch_results(module: Any) -> None:
    # One is made at the first `self.log` of each name, so a step costs nothing.
    observe(module._ResultMetric, "__init__", after=_record_metric)


PATCHES: Patches = {f"{package}.{_RESULTS}": _watch_results for package in ("lightning.pytorch", "pytorch_lightning")}
