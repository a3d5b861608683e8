#pragma once

#include "cli/record/run_events.h"
#include "common/crypto/keys.h"
#include "deft/v1/trace.pb.h"

namespace deft::cli {

// Nothing that a tool returned gets into the trace but the first line of an error, and no argument
// that may hold a file's content. Whatever looks like a credential is masked.
v1::Trace BuildTrace(const RunEvents& run, const KeySet& sandbox_keys);

}  // namespace deft::cli
