"""Every tracking method by name: the default, the baselines, and the networks as estimators."""
