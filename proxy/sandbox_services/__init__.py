"""What the daemon serves to a running `sbx run`: its listeners, the guard's rules and the browser."""
