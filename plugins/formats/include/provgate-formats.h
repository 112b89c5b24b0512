/* Readers of model formats, for plugins: `pkg-config --cflags --libs provgate-formats`. They read
 * the files of a target, execute nothing, and follow the conventions of provgate/base.h. */
#ifndef PROVGATE_FORMATS_H
#define PROVGATE_FORMATS_H

#include <provgate/formats/base-model.h>
#include <provgate/formats/execution.h>
#include <provgate/formats/gguf.h>
#include <provgate/formats/ingestion.h>
#include <provgate/formats/inventory.h>
#include <provgate/formats/kiln.h>
#include <provgate/formats/lora.h>
#include <provgate/formats/onnx.h>
#include <provgate/formats/pickle.h>
#include <provgate/formats/python-json.h>
#include <provgate/formats/safetensors.h>
#include <provgate/formats/shards.h>
#include <provgate/formats/vocabulary.h>
#include <provgate/formats/weights.h>

#endif
