"""Two runs side by side, document by document. Gates, `harness compare` and the report share it."""


def label(metric: str, filter: str) -> str:
    return metric if filter == "none" else f"{metric},{filter}"
