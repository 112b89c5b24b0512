/* The rules that a bundle must meet, at packing and again at every verification. */
#pragma once

#include "format.h"

/** A rule judges one pinned @document of @bundle, and adds a pvg_error to @faults for each breach.
 *  The error's pointer is the part of a recipe that is at fault. */
typedef void rule(GPtrArray *faults, json_object *bundle, json_object *document);

/** No blocking gate failed, and the acknowledged gates are exactly the failed advisory ones. */
rule judge_gates;
/** The report is an object, and any checkpoint or dataset that it names is the bundle's. */
rule judge_report;
/** The run config holds a seed. */
rule judge_run_config;

GPtrArray *faults_new(void);
