"""How storage fails, free of any one library's exception types."""

import errno
import re
from typing import Literal

import sqlalchemy as sa
from obstore.exceptions import BaseError as StoreError

Outage = Literal["disk_full", "database_unavailable", "storage_unavailable"]
# Those of which `outage_of` may say that they are outages.
SUSPECTS = (OSError, StoreError, sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
FULL_DISK_WORDS = ("no space left", "disk is full", "quota exceeded")


class StorageUnusable(Exception):
    """It cannot be opened. The message is for the operator."""


class Damaged(Exception):
    """A blob is not as it was stored. Its text goes on from "it is damaged: "."""


def outage_of(error: BaseException) -> Outage | None:
    """What has gone wrong, if it is something that waiting may mend."""
    if not isinstance(error, SUSPECTS):
        return None
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return "disk_full"
    if isinstance(error, OSError):
        return None
    if any(words in str(error).lower() for words in FULL_DISK_WORDS):
        return "disk_full"
    return "storage_unavailable" if isinstance(error, StoreError) else "database_unavailable"


def cause_of(error: Exception) -> str:
    """Without the reply's body and the URL's query, which may hold a token."""
    text = str(error)
    cause = re.sub(r"\?\S*", "", text.partition("\n")[0].partition("<")[0]).rstrip(":. \ufeff")
    code = re.search(r"<Code>(\w+)</Code>", text)
    return f"{cause} ({code[1]})" if code else cause
