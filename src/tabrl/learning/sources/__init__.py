"""Where experience comes from: a model, a log, a live environment or a simulator."""
