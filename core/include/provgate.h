/* All of libprovgate's interface. Start with provgate/base.h, which states the conventions. */
#ifndef PROVGATE_H
#define PROVGATE_H

#include <provgate/base.h>
#include <provgate/container.h>
#include <provgate/context.h>
#include <provgate/digest.h>
#include <provgate/document.h>
#include <provgate/fold.h>
#include <provgate/gate.h>
#include <provgate/hasher.h>
#include <provgate/hints.h>
#include <provgate/io.h>
#include <provgate/json.h>
#include <provgate/operation.h>
#include <provgate/plugin.h>
#include <provgate/result.h>
#include <provgate/route.h>
#include <provgate/scanner.h>
#include <provgate/shape.h>
#include <provgate/storage.h>
#include <provgate/store.h>
#include <provgate/target.h>
#include <provgate/text.h>
#include <provgate/tree.h>
#include <provgate/verifier.h>

#endif
