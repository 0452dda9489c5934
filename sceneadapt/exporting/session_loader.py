"""Runs a SavedModel through the session loader, as TF Serving does, in a process of its own.

    python session_loader.py SAVED_MODEL REQUESTS.npz ANSWERS.npz

Loading it back as Python objects would prove nothing: that succeeds where TF Serving fails. Each
request is stored under its signature's name. Encoded images are rows of bytes, with their lengths
under `lengths`.
"""

import sys
from typing import Any

import numpy as np
import tensorflow as tf


def main(saved_model: str, requests_file: str, answers_file: str) -> None:
    """Store each output of each request as `signature/output`."""
    requests = dict(np.load(requests_file))
    lengths = requests.pop("lengths")
    answers: dict[str, Any] = {}
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], saved_model).signature_def
        for name, request in requests.items():
            (given,) = signatures[name].inputs.values()
            if given.dtype == tf.string.as_datatype_enum:
                request = [
                    row[:length].tobytes() for row, length in zip(request, lengths, strict=True)
                ]
            fetches = {key: output.name for key, output in signatures[name].outputs.items()}
            for key, values in session.run(fetches, {given.name: request}).items():
                answers[f"{name}/{key}"] = (
                    [v.decode() for v in values] if values.dtype == object else values
                )
    np.savez(answers_file, **answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
