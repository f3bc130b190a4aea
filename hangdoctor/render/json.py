"""The report for programs, and the schema that it follows."""

import json
import re

import msgspec

from hangdoctor.model.report import Report


def render(report: Report) -> str:
    """Return the report as JSON in pure ASCII, which is safe in any terminal, log or encoding."""
    text = json.dumps(msgspec.to_builtins(report), indent=2).replace("\x7f", r"\u007f")
    # CI systems obey `##[command]` anywhere in a line of the log. It can only occur inside a string.
    return re.sub(r"(##(?:vso)?)\[", r"\1\\u005b", text) + "\n"


def schema() -> str:
    """Return the JSON Schema of the report, as docs/report.schema.json holds it."""
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Report)}
    return json.dumps(document, indent=2) + "\n"


if __name__ == "__main__":
    print(schema(), end="")
