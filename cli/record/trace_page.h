#pragma once

#include <string>

#include "deft/v1/trace.pb.h"

namespace deft::cli {

// One HTML page that has no script, and loads nothing.
std::string TracePage(const v1::Trace& trace);

}  // namespace deft::cli
