/* How the gate expands a stored bundle or dataset into its pins. */
#pragma once

#include <provgate.h>

#define BUNDLE_FILE "bundle.json"

extern const struct pvg_container bundle_container, dataset_container;
