"""Two runs side by side, document by document. Gates, `harness compare` and the report share it."""
