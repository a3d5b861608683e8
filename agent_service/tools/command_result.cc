#include "agent_service/tools/command_result.h"

#include <set>

#include <re2/re2.h>

#include "common/base/text.h"
#include "common/command/remarks.h"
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

// Skills write their paths as "scripts/run.py", and models copy that into a shell that starts in
// /workspace. For each relative path that a command has `missed`, and that is not there
// but is in one of `skill_folders`, this says where it is. May block.
std::vector<std::string> PathHints(const FileTree& files,
                                   const std::vector<std::string>& skill_folders,
                                   const std::set<std::string>& missed) {
  std::vector<std::string> hints;
  for (const std::string& path : missed) {
    if (path.empty() || files.Stat(JoinPath(kWorkspacePath, path)).ok()) continue;
    for (const std::string& folder : skill_folders) {
      if (hints.size() == kMaxHints || !files.Stat(JoinPath(folder, path)).ok()) continue;
      hints.push_back(fmt::format("{} is not in /workspace; the skill has it at {}", path,
                                  JoinPath(folder, path)));
    }
  }
  return hints;
}

std::vector<std::string> SkillFoldersOf(const Run& run, const v1::Command& command) {
  if (IsBelow(command.script(), kSkillsPath))
    return {JoinPath(kSkillsPath, Split(command.script(), '/')[2])};
  std::vector<std::string> folders;
  for (const auto& [name, active] : run.conversation().active_skills())
    folders.emplace_back(ParentOf(active.skill.path()));
  return folders;
}

std::string AsLines(std::string_view bytes) {
  // Some model servers refuse a NUL.
  std::string text = ReplaceAll(ToValidUtf8(bytes), std::string_view("\0", 1), "\uFFFD");
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  return text;
}

}  // namespace

Task<std::string> DescribeCommand(Run& run, const v1::Command& command,
                                  const ExecutedCommand& executed, const CommandOutput& output,
                                  const Status& refusal) {
  const v1::Outcome& outcome = executed.receipt.outcome();
  std::string text = AsLines(output.out);
  if (!output.err.empty()) text += "[stderr]\n" + AsLines(output.err);
  for (const std::string& what : outcome.discarded())
    text += fmt::format("[Not saved: {}.]\n", what);
  if (!refusal.ok())
    text += fmt::format("[Not saved: every change, because {}.]\n", MessageOf(refusal));
  for (const std::string& remark : RemarksOn(executed, output.err))
    text += fmt::format("[{}.]\n", remark);
  if (const std::vector<std::string> folders = SkillFoldersOf(run, command); !folders.empty()) {
    const std::vector<std::string> hints = co_await run.bulk().Run([&] {
      return PathHints(run.files(), folders,
                       MissedPaths(AsLines(output.err) + AsLines(output.out)));
    });
    for (const std::string& hint : hints) text += fmt::format("[Hint: {}.]\n", hint);
  }
  co_return text + fmt::format("[Exit code {}]", outcome.exit_code());
}

}  // namespace deft::agent
