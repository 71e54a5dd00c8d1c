"""Objects of any kind, as JSON can hold them."""

import hashlib
import pickle
import re
from typing import Any

OBJECT_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+>")
"""How Python prints an object that says nothing of its content."""


def to_builtin(value: Any) -> Any:
    """For `json.dumps`: numpy's numbers and arrays as they are, anything else as text.

    A picture or another opaque object becomes a digest, so that two runs compare its content.
    """
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if hasattr(value, "tolist"):
        return value.tolist()
    text = str(value)
    if not OBJECT_ADDRESS.search(text):
        return text
    try:
        content = value.tobytes() if hasattr(value, "tobytes") else pickle.dumps(value, protocol=5)
    except Exception:  # Such as an open file, which has no content to compare.
        return text
    size = getattr(value, "size", "") if hasattr(value, "tobytes") else ""
    return f"<{type(value).__name__}{size} sha256:{hashlib.sha256(content).hexdigest()}>"
