"""Our own code for the parts of lm-eval's tasks that cannot run here as they are written."""
