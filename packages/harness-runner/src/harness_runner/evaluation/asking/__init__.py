"""Asking the model of each role: through the store, checked, batched and metered."""
