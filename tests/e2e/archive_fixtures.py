"""Archives built block by block, so that a test can make any of their parts wrong."""

import gzip
import tarfile

END = bytes(1024)


def header(name, size=0, kind=tarfile.REGTYPE, link="", form=tarfile.PAX_FORMAT, pax=None):
    info = tarfile.TarInfo(name)
    info.size, info.type, info.linkname, info.pax_headers = size, kind, link, pax or {}
    return info.tobuf(form, "utf-8", "surrogateescape")


def entry(name, content=b"x", **options):
    return header(name, len(content), **options) + content + bytes(-len(content) % 512)


def directory(name):
    return header(name, kind=tarfile.DIRTYPE)


def global_header(**records):
    return tarfile.TarInfo.create_pax_global_header(records)


def pack(*blocks, end=END):
    return gzip.compress(b"".join(blocks) + end, 1)


def entries_of(root, top="", **options):
    """The files below `root`, each as the blocks of one entry."""
    files = sorted(path for path in root.rglob("*") if path.is_file())
    return [entry(top + str(path.relative_to(root)), path.read_bytes(), **options) for path in files]
