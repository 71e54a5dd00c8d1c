"""Opens what lm-eval and earlier releases stored. No other code knows their formats."""
