"""The report and the status for programs, and the schemas that they follow."""

import json
import re
import sys

import msgspec

from hangdoctor.model.report import Report
from hangdoctor.model.status import Status


def render(document: Report | Status, *, one_line: bool = False) -> str:
    """Return a document as JSON in pure ASCII, which is safe in any terminal, log or encoding."""
    text = json.dumps(msgspec.to_builtins(document), indent=None if one_line else 2).replace("\x7f", r"\u007f")
    # CI systems obey `##[command]` anywhere in a line of the log. It can only occur inside a string.
    return re.sub(r"(##(?:vso)?)\[", r"\1\\u005b", text) + "\n"


def schema(kind: type[Report | Status] = Report) -> str:
    """Return a JSON Schema, as docs/report.schema.json or docs/status.schema.json holds it."""
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(kind)}
    return json.dumps(document, indent=2) + "\n"


if __name__ == "__main__":
    print(schema(Status if sys.argv[1:] == ["status"] else Report), end="")
