"""A response as JSON, in the store and in samples."""

from collections.abc import Mapping
from typing import Any

import attrs

from harness_models import Likelihood, Output, Reply, Response

_FIELDS = {kind: [f.name for f in attrs.fields(kind) if f.eq] for kind in (Reply, Likelihood)}


def stored_fields(response: Response) -> dict[str, Any]:
    """Every field, so that a later change of a default cannot change what was stored."""
    fields = {name: getattr(response, name) for name in _FIELDS[type(response)]}
    if returned := fields.get("returned"):
        fields["returned"] = returned._asdict()
    return fields


def response_from(fields: Mapping[str, Any]) -> Response:
    if "text" not in fields:
        return Likelihood(**fields)
    if returned := fields.get("returned"):
        fields = {**fields, "returned": Output(**returned)}
    return Reply(**fields)
