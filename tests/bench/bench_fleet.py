"""Signed models, models in a bucket, and the head of a long log in a bucket."""

import bisect
import json
import re
from urllib.parse import parse_qsl, unquote

from bench.harness import GIB, KIB, MIB
from e2e.s3_fixtures import MINIO, PASSWORD, USER, Bucket, Proxy, error, run_minio
from e2e.signature_fixtures import Key
from support import digest, make_adapter

CURL = f"curl -fsS --aws-sigv4 aws:amz:us-east-1:s3 -u '{USER}:{PASSWORD}' -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD'"


def signed(bench, key, weights):
    bench.gate.run("sign", "model", "--key", key.private, "--no-cache")
    bench.compare("signed model, hints from model.sig",
                  bench.provgate("verify", "model", "--key", key.public, "--no-cache"),
                  ["openssl", "dgst", "-sha256", weights], goal=4)

    small = [bench.random_file(f"small/{index}.bin", 4 * KIB) for index in range(bench.scaled(5000))]
    bench.gate.run("sign", "small", "--key", key.private)
    bench.compare(f"signed model of {len(small):,} small files", bench.provgate("verify", "small", "--key", key.public),
                  ["openssl", "dgst", "-sha256", *small])


def remote(bench, bucket, key, weights):
    url = f"{bucket.server.url}/{bucket.name}/model/{weights.name}"
    bench.once(f"{CURL} -T {weights} {url}")
    bucket.put("model/model.sig", (weights.parent / "model.sig").read_bytes())
    size = weights.stat().st_size
    ranges = [f"{CURL} -r {size * i // 4}-{size * (i + 1) // 4 - 1} -o /dev/null {url} &" for i in range(4)]

    ours = bench.provgate("verify", f"{bucket.url}/model", "--key", key.public, "--no-cache")
    our_time, piped, sent = bench.times(ours, f"{CURL} {url} | openssl dgst -sha256", " ".join([*ranges, "wait"]))
    faster = bench.ratio("signed model in a bucket", our_time, piped, peer_name="curl | openssl dgst")
    share = bench.ratio("  beside what the server can send", our_time, sent, peer_name="4 curls, no hashing")
    bench.row("  twice the first, or 0.9 of the second", "", "either", faster >= 2 or share >= 0.9)
    bench.heap("  peak heap", bench.peak_heap(ours), 256 * MIB)


def long_log(first, count):
    """A proxy's rule that plays a log of `count` events; MinIO would take minutes to fill."""
    events, previous = {}, None
    for sequence in range(1, count + 1):
        event = {**first, "sequence": sequence, "previous": previous}
        text = json.dumps(event, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()
        events[f"store/slots/prod/{sequence:012}"], previous = text, digest(text)
    keys = list(events)

    def page(query):
        start = bisect.bisect(keys, query.get("continuation-token") or query.get("start-after", ""))
        found = keys[start : start + int(query.get("max-keys", 1000))]
        body = "".join(f"<Contents><Key>{key}</Key><Size>{len(events[key])}</Size></Contents>" for key in found)
        more = start + len(found) < count
        body += f"<NextContinuationToken>{found[-1]}</NextContinuationToken>" if more else ""
        body += f"<IsTruncated>{json.dumps(more)}</IsTruncated>"
        return 200, [], f"<ListBucketResult>{body}</ListBucketResult>".encode()

    def rule(request):
        path, _, query = request.target.partition("?")
        key, query = unquote(path).split("/", 2)[2], dict(parse_qsl(query))
        if query.get("prefix", "").startswith("store/slots/"):
            return page(query)
        if not key.startswith("store/slots/"):
            return None
        if key not in events:
            return error(404, "NoSuchKey")
        start, last = map(int, re.findall(r"\d+", request.headers["range"]))
        body = events[key][start : last + 1]
        return 206, [("Content-Range", f"bytes {start}-{start + len(body) - 1}/{len(events[key])}")], body

    return rule


def head(bench, bucket):
    gate, count = bench.gate, bench.scaled(100_000)
    gate.configure(f"[store]\nurl = {bucket.url}/store\n")
    gate.run("pin", make_adapter(bench.tmp / "adapter"))
    gate.run("activate", "prod", "adapter")
    with Proxy(bucket.server) as proxy:
        proxy.rule = long_log(json.loads(bucket.get("store/slots/prod/000000000001")), count)
        shown = gate.run("slot", "show", "prod", "--format", "json", "--home", "new",
                         env={"AWS_ENDPOINT_URL": proxy.url})
        assert re.search(rf'"sequence": ?{count}\b', shown.out), shown.out
        requests = len(proxy.requests)
    bench.row(f"head of a log of {count:,} events, from a new home", requests, "< 40 asks", requests < 40)


def run(bench):
    key = Key(bench.tmp, "key")
    weights = bench.random_file("model/model.bin", bench.scaled(2 * GIB))
    signed(bench, key, weights)
    if not MINIO:
        bench.row("buckets: skipped without MinIO on PATH or in $MINIO", "")
        return
    with run_minio(bench.tmp / "minio") as server:
        bucket = Bucket(server)
        bench.gate.env.update(bucket.env)
        remote(bench, bucket, key, weights)
        head(bench, bucket)
