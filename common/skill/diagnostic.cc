#include "common/skill/diagnostic.h"

#include <fmt/format.h>

#include "common/base/text.h"

namespace deft {

v1::Diagnostic Warning(std::string_view file, const Finding& finding) {
  v1::Diagnostic diagnostic;
  diagnostic.set_severity(v1::SEVERITY_WARNING);
  diagnostic.set_code(std::string(finding.code));
  diagnostic.set_file(EscapeControls(file));
  diagnostic.set_line(finding.line);
  diagnostic.set_cause(EscapeControls(finding.cause));
  diagnostic.set_remedy(EscapeControls(finding.remedy));
  return diagnostic;
}

v1::Diagnostic Note(std::string_view file, const Finding& finding) {
  v1::Diagnostic diagnostic = Warning(file, finding);
  diagnostic.set_severity(v1::SEVERITY_NOTE);
  return diagnostic;
}

v1::Diagnostic Error(std::string_view file, const Finding& finding) {
  v1::Diagnostic diagnostic = Warning(file, finding);
  diagnostic.set_severity(v1::SEVERITY_ERROR);
  return diagnostic;
}

std::string FormatDiagnostic(const v1::Diagnostic& diagnostic) {
  const bool is_note = diagnostic.severity() == v1::SEVERITY_NOTE;
  return fmt::format("{}{}: {}: {}. {}. [{}]", diagnostic.file(),
                     diagnostic.line() > 0 ? fmt::format(":{}", diagnostic.line()) : "",
                     IsError(diagnostic) ? "error"
                     : is_note           ? "note"
                                         : "warning",
                     diagnostic.cause(), diagnostic.remedy(), diagnostic.code());
}

}  // namespace deft
