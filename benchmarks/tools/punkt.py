"""lm-eval's helpers download NLTK's sentence splitter as they are imported, unless it is there."""

from pathlib import Path

_TABLES = ("abbrev_types.txt", "collocations.tab", "ortho_context.tab", "sent_starters.txt")


def untrained_punkt(folder: Path) -> dict[str, str]:
    """Writes one that knows no abbreviations, and returns the environment that names it."""
    english = folder / "tokenizers" / "punkt_tab" / "english"
    english.mkdir(parents=True, exist_ok=True)
    for name in _TABLES:
        (english / name).touch()
    return {"NLTK_DATA": str(folder)}
