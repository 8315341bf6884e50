"""The GitHub family: its REST and GraphQL APIs, on its own hosts and on Enterprise servers."""
