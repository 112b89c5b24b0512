/* What a recipe may say. */
#pragma once

#include "format.h"

extern const struct pvg_field bundle_recipe, dataset_recipe;
