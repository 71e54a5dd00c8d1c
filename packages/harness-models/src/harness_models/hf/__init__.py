"""The backend for transformers models."""
