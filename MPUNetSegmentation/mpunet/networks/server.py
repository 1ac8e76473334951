"""The process behind `NetworkProcess`. Requests and replies are pickled, on its standard streams.

A request is (model, device name, channels); without the channels it only loads the model. The
replies are any number of progress fractions, then (device description, prediction) or an exception.
"""

import gc
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from mpunet.utils.process import release_freed_memory

# From protocol 5, an array is streamed without a copy.
_PICKLE_PROTOCOL = 5


def send_message(stream: BinaryIO, message: object) -> None:
    """Pickle `message` to `stream`, and flush it."""
    pickle.dump(message, stream, _PICKLE_PROTOCOL)
    stream.flush()


def serve_requests(requests: BinaryIO, send_reply: Callable[[object], None]) -> None:
    """Pass each reply to `send_reply`, until `requests` ends with EOFError."""
    from mpunet.networks.predictor import load_predictor

    predictors = {}
    while True:
        model, device_name, *inputs = pickle.load(requests)
        key = model.directory, device_name
        try:
            if key not in predictors:
                predictors[key] = load_predictor(model, device_name)
            predictor = predictors[key]
            # With `pop`, the predictor can free the channels.
            prediction = predictor.predict(inputs.pop(), send_reply) if inputs else None
        except Exception as error:
            error.add_note(traceback.format_exc())  # pickling drops the traceback
            send_reply(error)
        else:
            send_reply((predictor.device_name, prediction))


if __name__ == "__main__":
    release_freed_memory()
    gc.disable()  # it slows torch's import by a fifth, and one study leaves little garbage
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a library's output is not a reply
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError, KeyboardInterrupt):
        serve_requests(sys.stdin.buffer, lambda reply: send_message(replies, reply))
    os._exit(0)  # the client has gone, so there is nothing to flush
