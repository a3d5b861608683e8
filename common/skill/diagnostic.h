#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "deft/v1/skill.pb.h"

namespace deft {

using Diagnostics = std::vector<v1::Diagnostic>;

// What is wrong, and what to do about it. The fields are those of v1::Diagnostic.
struct Finding {
  std::string_view code;
  int line = 0;
  std::string cause;
  std::string remedy;
};

v1::Diagnostic Note(std::string_view file, const Finding& finding);
v1::Diagnostic Warning(std::string_view file, const Finding& finding);
v1::Diagnostic Error(std::string_view file, const Finding& finding);

inline bool IsError(const v1::Diagnostic& diagnostic) {
  return diagnostic.severity() == v1::SEVERITY_ERROR;
}

// "<file>:<line>: error: <cause>. <remedy>. [<code>]"
std::string FormatDiagnostic(const v1::Diagnostic& diagnostic);

}  // namespace deft
