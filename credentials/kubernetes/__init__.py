"""Kubernetes logins: read from a kubeconfig, kept on the host, and used for the requests of a sandbox."""
