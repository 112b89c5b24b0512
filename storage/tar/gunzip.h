/* One gzip member as a stream of bytes, checked to its end. */
#pragma once

#include <provgate/digest.h>

typedef struct gunzip gunzip;

/** Reads at most @limit bytes of @in, which must outlive the result. With @may_pad, zeros may
 *  follow the member up to the end of a tar block, as when BSD tar writes to a pipe. With
 *  @may_be_plain, bytes that do not start as gzip does are given as they are. */
gunzip *gunzip_new(const struct pvg_stream *in, uint64_t limit, bool may_pad, bool may_be_plain);
void gunzip_free(gunzip *self);
PVG_DEFINE_AUTO(gunzip, gunzip_free)

/** Gives between 1 and @most bytes, which last until the next call. It gives none only once the
 *  member's checksum and length have matched and nothing else has followed them. */
PVG_MUST_USE bool gunzip_next(struct pvg_span *out, gunzip *self, uint64_t most, pvg_error **err);
/** Whether the bytes so far were not compressed, and so had no checksum. */
bool gunzip_is_plain(const gunzip *self);
