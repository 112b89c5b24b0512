/* The SHA-256 kernels. Each is compiled for its own instruction set by a `target` attribute, so
 * the plugin loads on any x86-64 CPU. */
#pragma once

#include "../common/kernel.h"

extern const struct pvg_kernel sha_ni_x1, sha_ni_x2, sha_ni_x4, avx2_x1, avx2_x8, avx512_x16;
