#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/terminal.h"
#include "common/skill/folder.h"

namespace deft::cli {

// Reads each skill at or below `paths` and hands it to `visit`, which returns whether it went well.
// One bad skill does not stop the rest. Returns the exit status.
inline int ForEachSkill(const std::vector<std::string>& paths, Reading reading,
                        const std::function<bool(const fs::path&, const SkillFolder&)>& visit) {
  bool all_well = true;
  for (const std::string& path : paths) {
    const StatusOr<FoundSkills> found = FindSkills(path);
    if (Report(found.status()) != kSuccess) {
      all_well = false;
      continue;
    }
    for (const v1::Diagnostic& diagnostic : found->diagnostics)
      PrintNote(FormatDiagnostic(diagnostic));
    for (const fs::path& folder : found->folders) {
      all_well = visit(folder, ReadSkillFolder(folder, reading)) && all_well;
    }
  }
  return all_well ? kSuccess : kFailure;
}

}  // namespace deft::cli
