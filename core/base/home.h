/* What the library's files need of core/base beyond provgate/io.h. */
#pragma once

#include <glib.h>
#include <provgate/io.h>

/** From now on, what is created below the absolute @path takes its permissions and its owner. */
void pvg_home_declare(const char *path);
/** @prefix and six random letters and digits. */
char *pvg_random_name(const char *prefix);
