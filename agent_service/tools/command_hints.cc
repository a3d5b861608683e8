#include "agent_service/tools/command_hints.h"

#include <set>

#include <re2/re2.h>

#include "common/base/text.h"
#include "common/files/path.h"

namespace deft::agent {
namespace {

constexpr size_t kMaxCandidates = 64;
constexpr size_t kMaxHints = 5;

// What is quoted, or stands alone, in the lines that tell of a missing file.
std::set<std::string> MissedPaths(std::string_view output) {
  static const RE2 kComplaint(
      "(?i)no such file|not found|cannot find|can't open|cannot open|does not exist|ENOENT");
  static const RE2 kWord(R"re('([^']+)'(?:$|\W)|"([^"]+)"|((?:[^\s'"`:,()]|\b'\b)+))re");
  std::set<std::string> paths;
  for (const std::string_view line : SplitLines(output)) {
    if (!RE2::PartialMatch(line, kComplaint)) continue;
    re2::StringPiece rest = line;
    for (std::string single, twice, bare;
         paths.size() < kMaxCandidates &&
         RE2::FindAndConsume(&rest, kWord, &single, &twice, &bare);) {
      // Python and Node make the path absolute before they complain.
      const fs::path path =
          (fs::path(kWorkspacePath) / single.append(twice).append(bare)).lexically_normal();
      if (IsBelow(path.native(), kWorkspacePath))
        paths.insert(path.native().substr(kWorkspacePath.size() + 1));
    }
  }
  return paths;
}

}  // namespace

std::vector<std::string> PathHints(const FileTree& files,
                                   const std::vector<std::string>& skill_folders,
                                   std::string_view output) {
  std::vector<std::string> hints;
  for (const std::string& path : MissedPaths(output)) {
    if (path.empty() || files.Stat(JoinPath(kWorkspacePath, path)).ok()) continue;
    for (const std::string& folder : skill_folders) {
      if (hints.size() == kMaxHints || !files.Stat(JoinPath(folder, path)).ok()) continue;
      hints.push_back(fmt::format("{} is not in /workspace; the skill has it at {}", path,
                                  JoinPath(folder, path)));
    }
  }
  return hints;
}

}  // namespace deft::agent
