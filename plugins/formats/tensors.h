/* What the readers of tensor formats share. */
#pragma once

#include <provgate/formats/safetensors.h>

/** By offset, and then by size. */
void tensors_order_by_span(struct pvg_tensor *tensors, size_t count);
