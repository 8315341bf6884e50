"""The Kubernetes family: its resources, the paths of its API, and how kubectl names the same things."""
