"""Keys, certificates and signatures made by the `openssl` command, without provgate."""

import base64
import hashlib
import json
import subprocess

from support import write

HASHES = {"P-256": "sha256", "P-384": "sha384", "P-521": "sha512"}
CA = "basicConstraints=critical,CA:TRUE\nkeyUsage=keyCertSign"
SIGNER = "keyUsage=digitalSignature"


def openssl(*args, data=None):
    return subprocess.run(["openssl", *map(str, args)], input=data, capture_output=True, check=True).stdout


def encode(content):
    return base64.b64encode(content).decode()


def pae(payload):
    return b"DSSEv1 28 application/vnd.in-toto+json %d %s" % (len(payload), payload)


class Key:
    def __init__(self, directory, name, curve="P-256"):
        self.curve = curve
        self.private, self.public = directory / f"{name}.pem", directory / f"{name}.pub"
        openssl("genpkey", "-algorithm", "EC", "-pkeyopt", f"ec_paramgen_curve:{curve}", "-out", self.private)
        openssl("pkey", "-in", self.private, "-pubout", "-out", self.public)
        self.hint = hashlib.sha256(self.public.read_bytes()).hexdigest()

    def sign(self, payload):
        return {"sig": encode(openssl("dgst", f"-{HASHES[self.curve]}", "-sign", self.private, data=pae(payload)))}

    def check(self, signature, payload, scratch):
        der = write(scratch / "signature.der", base64.b64decode(signature["sig"]))
        openssl("dgst", f"-{HASHES[self.curve]}", "-verify", self.public, "-signature", der, data=pae(payload))


class Certificate:
    """Self-signed without an issuer."""

    def __init__(self, path, key, subject, extensions, issuer=None, days=30):
        self.path, self.key = path, key
        by = ["-CA", issuer.path, "-CAkey", issuer.key.private, "-force_pubkey", key.public] if issuer else [
            "-key", key.private]
        settings = write(path.with_suffix(".cnf"), extensions)
        openssl("x509", "-new", "-subj", subject, "-days", days, "-extfile", settings, *by, "-out", path)

    def entry(self):
        return {"rawBytes": "".join(self.path.read_text().splitlines()[1:-1])}


def resource(name, content, algorithm="sha256"):
    return {"name": name, "algorithm": algorithm, "digest": hashlib.new(algorithm, content).hexdigest()}


def resources(directory, algorithm="sha256"):
    paths = sorted(path for path in directory.rglob("*") if path.is_file() and path.name != "model.sig")
    return [resource(str(path.relative_to(directory)), path.read_bytes(), algorithm) for path in paths]


def statement(listed, **serialization):
    root = hashlib.sha256(b"".join(bytes.fromhex(item["digest"]) for item in listed)).hexdigest()
    serialization = {"method": "files", "hash_type": "sha256", "allow_symlinks": False, **serialization}
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": "model", "digest": {"sha256": root}}],
        "predicateType": "https://model_signing/signature/v1.0",
        "predicate": {"serialization": serialization, "resources": listed},
    }


def sign(directory, keys, signed=None, chain=None):
    """Writes model.sig, by default over the directory as it is."""
    payload = json.dumps(signed or statement(resources(directory))).encode()
    material = {"publicKey": {"hint": keys[0].hint}}
    if chain:
        material = {"x509CertificateChain": {"certificates": [link.entry() for link in chain]}}
    bundle = {
        "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
        "verificationMaterial": material,
        "dsseEnvelope": {
            "payload": encode(payload),
            "payloadType": "application/vnd.in-toto+json",
            "signatures": [key.sign(payload) for key in keys],
        },
    }
    write(directory / "model.sig", bundle)
    return bundle


def read(directory):
    """The bundle of model.sig, and its payload."""
    bundle = json.loads((directory / "model.sig").read_text())
    return bundle, base64.b64decode(bundle["dsseEnvelope"]["payload"])
