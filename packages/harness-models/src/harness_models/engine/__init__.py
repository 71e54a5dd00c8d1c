"""Runs unmodified transformers models on packed prefix trees. See docs/architecture.md."""
