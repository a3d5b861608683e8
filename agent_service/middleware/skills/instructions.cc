#include "agent_service/middleware/skills/instructions.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "agent_service/loop/transcript.h"
#include "agent_service/tools/file_tool.h"
#include "common/base/text.h"
#include "common/files/tree.h"
#include "common/skill/frontmatter_syntax.h"

namespace deft::agent {
namespace {

constexpr size_t kMaxFilesListed = 50;

std::string Expanded(const Skill& skill, std::string_view text) {
  text = WithoutByteOrderMark(text);
  std::string shown = ReplaceAll(text, "\r\n", "\n");
  // The model may edit such a skill, and for that it needs the text as it is written.
  if (skill.is_editable()) return shown;
  for (const std::string_view placeholder : {"{baseDir}", "${SKILL_DIR}", "${CLAUDE_SKILL_DIR}"}) {
    shown = ReplaceAll(shown, placeholder, skill.folder());
  }
  return shown;
}

std::string WithHeader(const Skill& skill, std::string_view shown) {
  std::vector<std::string_view> files;
  for (const v1::FileEntry& entry : skill.entries) {
    if (IsRegular(entry) && entry.path() != skill.instructions.path())
      files.push_back(entry.path());
  }
  const bool has_more = files.size() > kMaxFilesListed;
  files.resize(std::min(files.size(), kMaxFilesListed));
  const std::string others = files.empty()
                                 ? ""
                                 : fmt::format(" It also holds {}{}.", fmt::join(files, ", "),
                                               has_more ? " and more" : "");
  return fmt::format("[This skill's folder is {}. Its relative paths start there.{}]\n{}",
                     skill.folder(), others, shown);
}

}  // namespace

StatusOr<std::string> ShowInstructions(const Skill& skill, std::string_view text, TextRange range) {
  std::string shown = Expanded(skill, text);
  if (CountCharacters(shown) > kMaxResultCharacters) {
    range.limit = std::numeric_limits<int64_t>::max();
    ASSIGN_OR_RETURN(shown, ShowText(shown, range));
  }
  return WithHeader(skill, shown);
}

StatusOr<std::string> PinnedInstructions(const CatalogEntry& entry, std::string_view text) {
  const std::string body = Expanded(*entry.skill, Trim(BodyOf(text)));
  if (CountCharacters(body) > kMaxResultCharacters) {
    return InvalidArgument("the skill {} is over the limit of 80,000 characters for pinning",
                           Quote(entry.skill->name()));
  }
  return SkillElement(entry.description, true, WithHeader(*entry.skill, body));
}

bool IsActive(const Run& run, const CatalogEntry& entry) {
  const auto active = run.conversation().active_skills().find(entry.skill->name());
  return active != run.conversation().active_skills().end() &&
         active->second.skill.digest() == entry.description.digest();
}

Task<StatusOr<std::string>> ReadInstructions(Run& run, const Skill& skill) {
  return run.bulk().Run([&] { return run.files().Content(skill.instructions.digest()); });
}

}  // namespace deft::agent
