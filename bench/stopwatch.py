"""Times commands where it runs, on the host or in a sandbox. For each line of JSON it prints the milliseconds taken.

A line has a command and the file to use as its input. `posix_spawn` is used because it adds least to a short command.
"""

import json
import os
import sys
import time

for line in sys.stdin:
    command, input_file = json.loads(line)
    output = os.memfd_create("output")
    streams = [(os.POSIX_SPAWN_OPEN, 0, input_file, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, output, 1)]
    variables = dict(os.environb)
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawnp(command[0], command, variables, file_actions=streams), 0)
    taken = time.perf_counter() - started
    print(json.dumps([taken * 1e3, status, os.pread(output, 4096, 0).decode()]), flush=True)
    os.close(output)
