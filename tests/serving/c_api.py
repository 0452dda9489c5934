"""Runs a SavedModel through libtensorflow's C API, in a process that has no other TensorFlow.

Standard input holds the arguments of `run` as JSON, and the outputs are printed as JSON.
"""

import ctypes
import json
import sys
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

STRING, STRING_BYTES = 7, 24  # TF_STRING, and the size of a TF_TString.


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


def run(library, saved_model, given, fetches, files):
    tensorflow = ctypes.CDLL(library)

    def call(name, *arguments, returns=c_void_p):
        function = getattr(tensorflow, f"TF_{name}")
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def check():
        if call("GetCode", status, returns=c_int):
            sys.exit(call("Message", status, returns=c_char_p).decode())

    def port(name):
        operation, index = name.split(":")
        return Output(call("GraphOperationByName", graph, operation.encode()), int(index))

    def strings(tensor, count):
        start = call("TensorData", tensor).value
        return [c_void_p(start + STRING_BYTES * row) for row in range(count)]

    def values(tensor):
        count = call("TensorElementCount", tensor, returns=c_int64)
        if call("TensorType", tensor, returns=c_int) != STRING:
            return call("TensorData", tensor, returns=POINTER(c_float))[:count]
        return [
            ctypes.string_at(
                call("StringGetDataPointer", one), call("StringGetSize", one, returns=c_size_t)
            ).decode()
            for one in strings(tensor, count)
        ]

    status, graph, tags = call("NewStatus"), call("NewGraph"), (c_char_p * 1)(b"serve")
    loading = call("NewSessionOptions"), None, saved_model.encode(), tags, 1, graph, None, status
    session = call("LoadSessionFromSavedModel", *loading)
    check()
    count = len(files)
    batch = call("AllocateTensor", STRING, byref(c_int64(count)), 1, c_size_t(STRING_BYTES * count))
    for place, path in zip(strings(batch, count), files, strict=True):
        data = Path(path).read_bytes()
        call("StringInit", place, returns=None)
        call("StringCopy", place, data, c_size_t(len(data)), returns=None)
    ports = (Output * len(fetches))(*map(port, fetches.values()))
    results = (c_void_p * len(fetches))()
    feeding = byref(port(given)), byref(batch), 1
    call("SessionRun", session, None, *feeding, ports, results, len(fetches), None, 0, None, status)
    check()
    return {name: values(c_void_p(one)) for name, one in zip(fetches, results, strict=True)}


if __name__ == "__main__":
    print(json.dumps(run(**json.load(sys.stdin))))
