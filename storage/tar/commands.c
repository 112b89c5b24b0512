/* commands-archive.so: the operations through which other plugins read and write archives. */
#include "operations.h"

#include <provgate/plugin.h>

/* Unpacks the .tar.gz of call->in, without its one common top directory. The caller flushes the
 * files that it keeps. A fault in the archive is PVG_EINVALID, with no name: the caller gives it
 * its own. An error from call->in is passed on as it is. After any failure `directory` is empty
 * again.
 *
 * Output: {"top": NAME or null, "files": COUNT, "size_bytes": SUM} */
static const struct pvg_operation extract = {
	.size = sizeof extract,
	.name = "archive.extract",
	.summary = "Unpack a .tar.gz into an empty directory",
	.hidden = true,
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("directory", PVG_TEXT, .required = true, .local = true,
			      .help = "an empty directory that exists"),
		PVG_PARAMETER("max_files", PVG_COUNT,
			      .help = "100,000 by default; if strict, directory entries count too"),
		PVG_PARAMETER("max_bytes", PVG_COUNT, .help = "of all files; 4 GiB by default"),
		PVG_PARAMETER("max_archive_bytes", PVG_COUNT,
			      .help = "compressed; 2 GiB by default"),
		PVG_PARAMETER("top", PVG_TEXT,
			      .help = "the top directory that every entry must have"),
		PVG_PARAMETER("file_limits", PVG_VALUE,
			      .help = "an object from a path below `top` to its largest size"),
		PVG_PARAMETER("strict", PVG_FLAG,
			      .help = "an import's rules, with `top`: ASCII paths with no empty or "
				      "`.` part or backslash, unique ignoring case; at most 10,240 "
				      "bytes of padding; empty directories are kept")),
	.run = archive_extract,
};

/* Writes a directory's regular files to call->out as a .tar.gz of one gzip member: in name order,
 * depth first, with no directory entries. Links and special files are skipped. A directory that
 * does not exist is PVG_ENOTFOUND, before anything is written. It fails if the directory is
 * replaced meanwhile, or a file changes while it is read. */
static const struct pvg_operation create = {
	.size = sizeof create,
	.name = "archive.create",
	.summary = "Pack a directory as a .tar.gz",
	.hidden = true,
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("directory", PVG_TEXT, .required = true, .local = true,
			      .help = "the directory to pack"),
		PVG_PARAMETER("top", PVG_TEXT, .required = true,
			      .help = "the name that the directory has in the archive")),
	.run = archive_create,
};

/* Writes to call->out what the start of call->in decompresses to. Data that is damaged, or is not
 * compressed, only gives fewer bytes. */
static const struct pvg_operation decompress = {
	.size = sizeof decompress,
	.name = "archive.decompress",
	.summary = "Decompress the start of a stream",
	.hidden = true,
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("codec", PVG_TEXT, .required = true,
			      .help = "zlib, deflate, or auto for gzip, bzip2, xz, lzma and lz4"),
		PVG_PARAMETER("max_bytes", PVG_COUNT, .required = true,
			      .help = "how many bytes to write at most")),
	.run = archive_decompress,
};

/* Output: {"digest": DIGEST, "files": {PATH: DIGEST}}, with the paths that a tree would have. */
static const struct pvg_operation digests = {
	.size = sizeof digests,
	.name = "archive.digests",
	.summary = "Hash an archive and each of its files",
	.hidden = true,
	.parameters = PVG_PARAMETERS(
		PVG_PARAMETER("archive", PVG_TEXT, .required = true, .local = true,
			      .help = "a path or a URL"),
		PVG_PARAMETER("algorithm", PVG_TEXT, .required = true,
			      .help = "of the archive's own digest: sha256, sha384 or sha512")),
	.run = archive_digests,
};

PVG_PLUGIN(.description = "reads and writes .tar.gz archives for other plugins",
	   .operations = PVG_OPERATIONS(&extract, &create, &decompress, &digests));
