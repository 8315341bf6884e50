"""`sbx run`: a command in namespaces whose only way out is the daemon. `launch.py` tells the whole story."""
