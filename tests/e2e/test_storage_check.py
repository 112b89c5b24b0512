"""The conformance suite, on every writable backend and on servers that break a promise."""

import re

from support import write


def failed(report):
    return {case["claim"]: case["message"] for case in report["cases"] if case["status"] != "pass"}


def test_a_directory_conforms_and_is_left_as_it_was(gate):
    own = write(gate.tmp / "store/own", "mine")
    report = gate.json("storage", "check", own.parent)
    assert report["conforms"] and len(report["cases"]) > 10 and not failed(report)
    assert list(own.parent.rglob("*")) == [own]


def test_a_bucket_conforms_and_is_left_as_it_was(gate, bucket):
    bucket.put("a b+é/own", b"mine")
    assert gate.run("storage", "check", f"{bucket.url}/a b+é/").out.endswith("conforms\n")
    assert bucket.keys() == ["a b+é/own"]


def test_a_server_that_ignores_conditions_does_not_conform(gate, bucket, proxy):
    def unconditional(request):
        path, _, query = request.target.partition("?")
        if re.search(r"/0{8}\d{4}$", path):
            return 200, [], b""  # it also loses the keys of the long listing
        if request.method == "PUT" and not query and "%" not in path:
            bucket.server.request("PUT", path, request.body)
            return 200, [], b""
        return None

    proxy.rule = unconditional
    assert failed(gate.json("storage", "check", bucket.url, "--large", 0, status=1)).items() >= {
        "a key is written once": "a second put of a key succeeded",
        "a listing of 1,001 keys is whole": 'the listing of "" after "" has its end where 000000000000 belongs',
        "of racing writers exactly one succeeds": "8 of 8 racing writers succeeded",
    }.items()
    assert bucket.keys() == []
