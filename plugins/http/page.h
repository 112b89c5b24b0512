/* The read-only page. Its files hold no data: its script asks the routes that any client can. */
#pragma once

#include "reply.h"

/** Whether @path is one of the page's files. */
bool page_has(const char *path);
/** The file at such a @path. */
reply *page_reply(const char *path);
