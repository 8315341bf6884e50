"""Names, addresses and HTTP rules: what a host pattern means, and which rule decides a connection or a request.

A *target* is a host and port in normal form (`hosts`). A rule's resources are *patterns* (`patterns`), which `index`
looks up by host. An address also has a *class*, such as loopback or metadata (`addresses`). An *HTTP rule* adds methods
and paths (`http_rules`). `view` puts these together for one sandbox, and is the place to start reading.
"""
