"""What all saved data has in common."""

import msgspec

FORMAT = 1


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """Immutable evidence. Defaults are left out when it is saved."""


class Published(msgspec.Struct, frozen=True):
    """Immutable part of the report. Every field is always written, since other programs read them."""


class HangdoctorError(Exception):
    """A failure that the user can act on. The message is one line: what failed, why, and the next step."""
