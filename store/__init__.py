"""All that is kept on disk: policy files, the decision log, secrets and the org bundle."""
