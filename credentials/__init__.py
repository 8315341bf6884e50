"""Secrets: which exist, where their values are kept, and how each is put into a request. Nothing here knows mitmproxy.

- A *secret* (`model`) describes a key, and is listed in the *index* (`index`). Neither holds the key itself.
- The key itself is the secret's *value*. It is in the keyring, in a file, or printed by a command (`backends`).
- A sandbox gets a *placeholder* instead of the value (`sandbox_env`).
- A *credential* is a secret together with the hosts, headers and variables that it has in one sandbox (`bindings`).
- A *kind* (`kind`) knows how one sort of value is read and put into a request. `registry` lists the kinds.
"""
