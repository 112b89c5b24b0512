/* What every reader of a tar asks of libarchive. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <string.h>

/** archive_read_next_header(), with names as their raw bytes. In the C locale libarchive only warns
 *  of a pax name that is not ASCII; in a UTF-8 locale it would normalise it. */
static inline int tar_next_header(struct archive_entry **entry, struct archive *tar)
{
	locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), before = uselocale(plain);
	int status = archive_read_next_header(tar, entry);
	uselocale(before);
	freelocale(plain);
	const char *warning = status == ARCHIVE_WARN ? archive_error_string(tar) : NULL;
	return warning && strstr(warning, "can't be converted") ? ARCHIVE_OK : status;
}

/** The values are kept in the home's records of layers. */
enum tar_kind {
	TAR_REGULAR,
	TAR_DIRECTORY,
	TAR_HARD_LINK,
	TAR_SYMBOLIC_LINK,
	TAR_SPECIAL,
	TAR_SPARSE,
};

static inline enum tar_kind tar_kind_of(struct archive_entry *entry)
{
	if (archive_entry_hardlink(entry))
		return TAR_HARD_LINK;
	switch (archive_entry_filetype(entry)) {
	case AE_IFDIR:
		return archive_entry_sparse_count(entry) ? TAR_SPARSE : TAR_DIRECTORY;
	case AE_IFLNK:
		return TAR_SYMBOLIC_LINK;
	case AE_IFREG:
		return archive_entry_sparse_count(entry) ? TAR_SPARSE : TAR_REGULAR;
	default:
		return TAR_SPECIAL;
	}
}

/** Why a model can have no such entry, or NULL. */
static inline const char *tar_kind_problem(enum tar_kind kind)
{
	switch (kind) {
	case TAR_REGULAR:
	case TAR_DIRECTORY:
		return NULL;
	case TAR_HARD_LINK:
		return "is a hard link";
	case TAR_SYMBOLIC_LINK:
		return "is a symbolic link";
	case TAR_SPARSE:
		return "is a sparse file";
	default:
		return "is a device, FIFO or socket";
	}
}
