/* The routes of commands-teacher.so. */
#pragma once

#include <provgate/route.h>

extern const struct pvg_route *const teacher_routes[];
