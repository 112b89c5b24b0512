"""One verification through the command, the library and the server."""

import ctypes
import os
from unittest import mock

from bench.harness import GIB
from http_fixtures import JSON, Server
from support import BUILD, make_adapter


def library_verifier(bench):
    """Verifies in this process, with one context, as a program that embeds the library does."""
    library, context = ctypes.CDLL(BUILD / "stage/lib/libprovgate.so"), ctypes.c_void_p()
    library.pvg_context_new.restype = library.pvg_verify.restype = ctypes.c_bool
    with mock.patch.dict(os.environ, bench.gate.env, clear=True):
        assert library.pvg_context_new(ctypes.byref(context), None, None)

    def verify(path):
        report = ctypes.c_void_p()
        assert library.pvg_verify(ctypes.byref(report), context, bytes(path), None, None)
        assert library.pvg_report_status(report) == 0
        library.json_object_put(report)

    return verify


def run(bench):
    server, in_process = Server(bench.gate), library_verifier(bench)

    def over_http(path):
        reply = server.exchange("POST", "/v1/gate/verify", f'{{"adapter": "{path.name}"}}', JSON)
        assert reply.expect(200)["verdict"] == "pass"

    try:
        for name, width, runs in ("tiny", 8, 200), ("large", bench.scaled(GIB // 16), 5):
            adapter = make_adapter(server.dir / name, width=width)
            bench.once(bench.provgate("pin", adapter))
            *times, openssl = bench.times(
                bench.provgate("verify", adapter), lambda: in_process(adapter), lambda: over_http(adapter),
                ["openssl", "dgst", "-sha256", adapter / "adapter_model.safetensors"], runs=runs)
            for interface, seconds in zip(("command", "library", "server"), times):
                bench.ratio(f"verify a {name} adapter: {interface}", seconds, openssl, peer_name="openssl")
    finally:
        server.stop()
