/* The members of the export manifest, the result manifest and the import receipt. */
#pragma once

#include <provgate/shape.h>

#define IMPORT_TYPE "kiln.hf-trl-import.v1"

extern const struct pvg_field export_shape, result_shape, receipt_shape;
