"""A Sigstore of the tests' own: a certificate authority, a certificate log, two transparency logs and a timestamp
authority. Every part of a bundle can be made wrong by itself, with all that depends on it signed anew."""

import base64
import hashlib
import json
import struct
from datetime import datetime, timedelta, timezone

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

NOW = datetime(2025, 6, 1, 12, tzinfo=timezone.utc)
MINUTE, YEAR = timedelta(minutes=1), timedelta(days=365)
REPOSITORY = "https://github.com/example/models"
IDENTITY = f"{REPOSITORY}/.github/workflows/train.yml@refs/heads/main"
ISSUER = "https://token.actions.githubusercontent.com"
SLSA = "https://slsa.dev/provenance/v1"
FULCIO = "1.3.6.1.4.1.57264.1."
PAYLOAD_TYPE = "application/vnd.in-toto+json"
CURVE_HASHES = {256: hashes.SHA256, 384: hashes.SHA384, 521: hashes.SHA512}


def b64(content):
    return base64.b64encode(content).decode()


def sha256(content):
    return hashlib.sha256(content).digest()


def der(tag, *parts):
    body = b"".join(parts)
    size = len(body).to_bytes((len(body).bit_length() + 7) // 8 or 1, "big")
    return bytes([tag]) + (size if len(body) < 128 else bytes([128 + len(size)]) + size) + body


def der_integer(number):
    return der(2, number.to_bytes(number.bit_length() // 8 + 1, "big"))


def der_oid(dotted):
    first, second, *rest = map(int, dotted.split("."))
    body = b""
    for number in [40 * first + second, *rest]:
        groups = [number >> shift & 127 for shift in range((max(number.bit_length(), 1) - 1) // 7 * 7, -1, -7)]
        body += bytes([group | 128 for group in groups[:-1]] + groups[-1:])
    return der(6, body)


def new_key(curve=ec.SECP256R1):
    return ec.generate_private_key(curve())


def public_der(key):
    return key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


def hash_of(key):
    return CURVE_HASHES[key.curve.key_size]() if isinstance(key, ec.EllipticCurvePrivateKey) else hashes.SHA256()


def sign_bytes(key, content):
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return key.sign(content)
    return key.sign(content, ec.ECDSA(hash_of(key)))


def window(start=NOW - YEAR, end=None):
    return {name: time.isoformat().replace("+00:00", "Z") for name, time in (("start", start), ("end", end)) if time}


def key_usage(**wanted):
    names = ("digital_signature content_commitment key_encipherment data_encipherment key_agreement key_cert_sign "
             "crl_sign encipher_only decipher_only")
    return x509.KeyUsage(**{name: wanted.get(name, False) for name in names.split()})


class Certified:
    """A key and its certificate, which is self-signed without an issuer."""

    def __init__(self, name, issuer, extensions, start=NOW - YEAR, end=NOW + YEAR, key=None):
        self.key = key or new_key()
        self.name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)] if name else [])
        self.issuer = issuer or self
        self.builder = x509.CertificateBuilder(self.issuer.name, self.name, self.key.public_key(),
                                               x509.random_serial_number(), start.replace(tzinfo=None),
                                               end.replace(tzinfo=None))
        self.extend(*extensions)

    def extend(self, *extensions):
        for extension, critical in extensions:
            self.builder = self.builder.add_extension(extension, critical)
        self.certificate = self.builder.sign(self.issuer.key, hashes.SHA256())
        self.der, self.pem = (self.certificate.public_bytes(form) for form in (Encoding.DER, Encoding.PEM))


def authority(name, issuer=None, **period):
    extensions = [(x509.BasicConstraints(True, None), True), (key_usage(key_cert_sign=True), True)]
    return Certified(name, issuer, extensions, **period)


def timestamper(issuer, usage=ExtendedKeyUsageOID.TIME_STAMPING, **period):
    extensions = [(key_usage(digital_signature=True), True), (x509.ExtendedKeyUsage([usage]), True)]
    return Certified("timestamps", issuer, extensions, **period)


def listed(*chain, **period):
    return {"certChain": {"certificates": [{"rawBytes": b64(link.der)} for link in chain]},
            "validFor": window(**period)}


def timestamp(signer, signature, time=NOW, embedded=()):
    """An RFC 3161 response."""
    sha = der(0x30, der_oid("2.16.840.1.101.3.4.2.1"))
    info_type = der_oid("1.2.840.113549.1.9.16.1.4")
    info = der(0x30, der_integer(1), der_oid("1.2.3.4"), der(0x30, sha, der(4, sha256(signature))), der_integer(7),
               der(0x18, time.strftime("%Y%m%d%H%M%SZ").encode()))
    attributes = sorted(der(0x30, der_oid(f"1.2.840.113549.1.9.{name}"), der(0x31, value)) for name, value in (
        ("3", info_type), ("4", der(4, sha256(info))),
        ("16.2.47", der(0x30, der(0x30, der(0x30, der(4, sha256(signer.der))))))))
    who = der(0x30, signer.certificate.issuer.public_bytes(), der_integer(signer.certificate.serial_number))
    signed = der(0x30, der_integer(1), who, sha, der(0xA0, *attributes), der(0x30, der_oid("1.2.840.10045.4.3.2")),
                 der(4, sign_bytes(signer.key, der(0x31, *attributes))))
    certificates = der(0xA0, *(link.der for link in embedded)) if embedded else b""
    data = der(0x30, der_integer(3), der(0x31, sha), der(0x30, info_type, der(0xA0, der(4, info))), certificates,
               der(0x31, signed))
    return der(0x30, der(0x30, der_integer(0)), der(0x30, der_oid("1.2.840.113549.1.7.2"), der(0xA0, data)))


def tree_hash(leaves):
    if len(leaves) == 1:
        return sha256(b"\0" + leaves[0])
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\1" + tree_hash(leaves[:split]) + tree_hash(leaves[split:]))


def tree_path(leaves, index):
    if len(leaves) == 1:
        return []
    split = 1 << (len(leaves) - 1).bit_length() - 1
    if index < split:
        return tree_path(leaves[:split], index) + [tree_hash(leaves[split:])]
    return tree_path(leaves[split:], index - split) + [tree_hash(leaves[:split])]


class Log:
    def __init__(self, host, version=1):
        self.host, self.version = host, version
        self.key = ed25519.Ed25519PrivateKey.generate() if version == 2 else new_key()
        self.id = sha256(public_der(self.key))

    def listed(self, **period):
        details = "PKIX_ED25519" if self.version == 2 else "PKIX_ECDSA_P256_SHA_256"
        return {"baseUrl": f"https://{self.host}", "hashAlgorithm": "SHA2_256", "logId": {"keyId": b64(self.id)},
                "publicKey": {"rawBytes": b64(public_der(self.key)), "keyDetails": details,
                              "validFor": window(**period)}}

    def entry(self, body, time=NOW, index=5, size=7, origin=None):
        text = json.dumps(body, sort_keys=True, separators=(",", ":")).encode()
        leaves = [text if at == index else b"%d" % at for at in range(size)]
        name = origin or self.host
        note = f"{name if self.version == 2 else name + ' - 1'}\n{size}\n{b64(tree_hash(leaves))}\n"
        note += f"\n— {name} {b64(self.id[:4] + sign_bytes(self.key, note.encode()))}\n"
        entry = {
            "logIndex": str(index), "logId": {"keyId": b64(self.id)}, "canonicalizedBody": b64(text),
            "kindVersion": {"kind": body["kind"], "version": body["apiVersion"]},
            "inclusionProof": {"logIndex": str(index), "treeSize": str(size), "rootHash": b64(tree_hash(leaves)),
                               "hashes": list(map(b64, tree_path(leaves, index))), "checkpoint": {"envelope": note}},
        }
        if self.version == 1:
            promise = {"body": b64(text), "integratedTime": int(time.timestamp()), "logID": self.id.hex(),
                       "logIndex": index + 1000}
            signature = sign_bytes(self.key, json.dumps(promise, separators=(",", ":")).encode())
            entry |= {"logIndex": str(index + 1000), "integratedTime": str(promise["integratedTime"]),
                      "inclusionPromise": {"signedEntryTimestamp": b64(signature)}}
        return entry


def pae(payload):
    return b"DSSEv1 28 %s %d %s" % (PAYLOAD_TYPE.encode(), len(payload), payload)


def entry_body(version, content, enveloped, signature, leaf):
    algorithm = hash_of(leaf.key)
    digest = hashlib.new(algorithm.name, pae(content) if enveloped else content).digest()
    if version == 2:
        signer = {"keyDetails": "PKIX_ECDSA_P256_SHA_256", "x509Certificate": {"rawBytes": b64(leaf.der)}}
        spec = {"data": {"algorithm": f"SHA2_{8 * len(digest)}", "digest": b64(digest)},
                "signature": {"content": b64(signature), "verifier": signer}}
        return {"kind": "hashedrekord", "apiVersion": "0.0.2", "spec": {"hashedRekordV002": spec}}
    if enveloped:
        spec = {"payloadHash": {"algorithm": "sha256", "value": sha256(content).hex()},
                "signatures": [{"signature": b64(signature), "verifier": b64(leaf.pem)}]}
        return {"kind": "dsse", "apiVersion": "0.0.1", "spec": spec}
    spec = {"data": {"hash": {"algorithm": algorithm.name, "value": digest.hex()}},
            "signature": {"content": b64(signature), "publicKey": {"content": b64(leaf.pem)}}}
    return {"kind": "hashedrekord", "apiVersion": "0.0.1", "spec": spec}


def statement(contents, kind=SLSA, repository=REPOSITORY, algorithm="sha256"):
    """An in-toto statement about files with these contents."""
    workflow = {"repository": repository, "ref": "refs/heads/main", "path": ".github/workflows/train.yml"}
    definition = {"buildType": "https://actions.github.io/buildtypes/workflow/v1",
                  "externalParameters": {"workflow": workflow},
                  "resolvedDependencies": [{"digest": {"gitCommit": "c0ffee"}}]}
    subjects = [{"name": "x", "digest": {algorithm: hashlib.new(algorithm, each).hexdigest()}} for each in contents]
    return {"_type": "https://in-toto.io/Statement/v1", "subject": subjects, "predicateType": kind,
            "predicate": {"buildDefinition": definition, "runDetails": {"builder": {"id": IDENTITY}}}}


class Sigstore:
    def __init__(self):
        self.anchor = authority("root")
        self.issuer = authority("issuer", self.anchor)
        self.timestamper = timestamper(self.anchor)
        self.certificate_log = Log("ct.example")
        self.logs = {1: Log("rekor.example"), 2: Log("log2.example", 2)}

    def root(self, **lists):
        return {
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "tlogs": [log.listed() for log in self.logs.values()],
            "ctlogs": [self.certificate_log.listed()],
            "certificateAuthorities": [listed(self.issuer, self.anchor)],
            "timestampAuthorities": [listed(self.timestamper, self.anchor)],
        } | lists

    def leaf(self, names=None, claims=None, usages=None, issuer=None, log=None, key=None):
        """@claims are Fulcio's extensions by number, over the usual ones; None leaves one out. A @log of False leaves
        out the signed certificate timestamp."""
        issuer = issuer or self.issuer
        usual = {8: ISSUER, 9: IDENTITY, 12: REPOSITORY, 13: "c0ffee", 14: "refs/heads/main"}
        extensions = [(x509.SubjectAlternativeName(names or [x509.UniformResourceIdentifier(IDENTITY)]), True)]
        if usages is None:
            usages = [key_usage(digital_signature=True), x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CODE_SIGNING])]
        extensions += [(usage, False) for usage in usages]
        for number, text in (usual | (claims or {})).items():
            if text is not None:
                value = der(12, text.encode()) if number >= 8 else text.encode()
                extensions.append((x509.UnrecognizedExtension(x509.ObjectIdentifier(f"{FULCIO}{number}"), value),
                                   False))
        leaf = Certified("", issuer, extensions, NOW - MINUTE, NOW + 9 * MINUTE, key)
        if log is not False:
            log, body = log or self.certificate_log, leaf.certificate.tbs_certificate_bytes
            time = struct.pack(">Q", int(NOW.timestamp()) * 1000)
            signed = b"\0\0" + time + b"\0\1" + sha256(public_der(issuer.key)) + len(body).to_bytes(3, "big") + body
            signature = sign_bytes(log.key, signed + b"\0\0")
            promise = b"\0" + log.id + time + b"\0\0\4\3" + struct.pack(">H", len(signature)) + signature
            value = der(4, struct.pack(">HH", len(promise) + 2, len(promise)), promise)
            leaf.extend((x509.UnrecognizedExtension(x509.ObjectIdentifier("1.3.6.1.4.1.11129.2.4.2"), value), False))
        return leaf

    def bundle(self, content, version=1, leaf=None, signing_key=None, logged=None, stamps=None, **entry):
        """Signs bytes as a file, or a statement in an envelope. @logged changes the arguments of entry_body(), and
        @stamps are those of timestamp() for each token."""
        leaf, enveloped = leaf or self.leaf(), isinstance(content, dict)
        content = json.dumps(content).encode() if enveloped else content
        signature = sign_bytes(signing_key or leaf.key, pae(content) if enveloped else content)
        body = entry_body(version, **{"content": content, "enveloped": enveloped, "signature": signature, "leaf": leaf}
                          | (logged or {}))
        if stamps is None:
            stamps = [{}] if version == 2 else []
        tokens = [timestamp(**{"signer": self.timestamper, "signature": signature} | each) for each in stamps]
        material = {
            "certificate": {"rawBytes": b64(leaf.der)},
            "tlogEntries": [self.logs[version].entry(body, **entry)],
            "timestampVerificationData": {"rfc3161Timestamps": [{"signedTimestamp": b64(each)} for each in tokens]},
        }
        bundle = {"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "verificationMaterial": material}
        if enveloped:
            envelope = {"payload": b64(content), "payloadType": PAYLOAD_TYPE, "signatures": [{"sig": b64(signature)}]}
            return bundle | {"dsseEnvelope": envelope}
        digest = hashlib.new(hash_of(leaf.key).name, content).digest()
        stated = {"algorithm": f"SHA2_{8 * len(digest)}", "digest": b64(digest)}
        return bundle | {"messageSignature": {"messageDigest": stated, "signature": b64(signature)}}
