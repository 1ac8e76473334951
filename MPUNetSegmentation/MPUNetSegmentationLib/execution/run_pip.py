"""A pip process's entry point. Its first line of input is the request of `pip_client.run_pip`."""

import json
import os
import sys
from importlib.metadata import entry_points

if __name__ == "__main__":
    request = json.loads(sys.stdin.readline())
    print(f"pid={os.getpid()}")
    script_name = "pip"
    if request["tool_directory"]:
        sys.path.insert(0, request["tool_directory"])
        script_name = "ltt"
    sys.argv[1:] = request["arguments"]
    # The console script, because `python -m light_the_torch` exits with 0 after a failure.
    sys.exit(entry_points(group="console_scripts")[script_name].load()())
