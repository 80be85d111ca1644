"""How a schema names its parts, for `$ref`. The grammar and the parser must agree on it."""

from collections.abc import Iterable
from typing import Any

from referencing import Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT4, DRAFT7, DRAFT202012

BAD_REFERENCE = (Unresolvable, AttributeError, TypeError, ValueError)
"""The library assumes a well-formed schema, so a malformed one fails in any of these."""


def _id_of(schema: Any) -> str | None:
    own = DRAFT202012.id_of(schema)
    return own if isinstance(own, str) and not own.startswith("#") else None


def _anchors_in(_: Specification[Any], schema: Any) -> Iterable[Any]:
    return [*DRAFT202012.anchors_in(schema), *DRAFT7.anchors_in(schema)]


# Schemas mix the drafts, whichever they name. Up to draft 7, an `$id` such as "#name" is an anchor.
_SINCE_DRAFT6: Specification[Any] = Specification(  # type: ignore[call-arg]
    name="drafts 6 to 2020-12",
    id_of=_id_of,
    subresources_of=DRAFT202012.subresources_of,
    anchors_in=_anchors_in,
    maybe_in_subresource=DRAFT202012.maybe_in_subresource,
)


def draft_of(root: Any) -> Specification[Any]:
    """The rules by which the schema `root` names its parts."""
    is_old = isinstance(root, dict) and "draft-04" in str(root.get("$schema"))
    return DRAFT4 if is_old else _SINCE_DRAFT6
