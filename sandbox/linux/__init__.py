"""The Linux back end of `sbx run`: namespaces, nftables, seccomp and bubblewrap."""
