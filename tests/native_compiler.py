"""Lets tests under QEMU have their kernels compiled by a native process, which is far faster."""

import contextlib
import pickle
import subprocess
import sys
import threading
from unittest import mock


@contextlib.contextmanager
def serving(python):
    from oarlock._backends.cpu.codegen import llvm

    lock = threading.Lock()
    command = [python, "-E", __file__]  # PYTHONPATH holds the emulated machine's packages.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def compile_object(source, settings):
            with lock:
                _send((source, settings), server.stdin)
                return pickle.load(server.stdout)

        with mock.patch.object(llvm, "compile_object", compile_object):
            yield


def _send(message, stream):
    pickle.dump(message, stream)
    stream.flush()


if __name__ == "__main__":
    from oarlock._backends.cpu.codegen.llvm import compile_object

    with contextlib.suppress(EOFError):
        while True:
            _send(compile_object(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
