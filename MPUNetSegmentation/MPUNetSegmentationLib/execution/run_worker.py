"""The worker process's entry point. Its first line of input is the exchange directory."""

import json
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

    from mpunet.utils.process import limit_threads

    limit_threads()
    from mpunet.worker.server import WorkerServer

    WorkerServer(Path(json.loads(sys.stdin.readline()))).serve_requests()
