#include "cli/registry/describe.h"

#include <algorithm>
#include <vector>

#include "cli/terminal.h"
#include "common/base/proto.h"
#include "common/base/text.h"
#include "common/files/path.h"
#include "common/skill/version_name.h"

namespace deft::cli {

std::string Describe(const v1::Act& act) {
  return fmt::format(
      "{} at {}{}{}", act.user(),
      absl::FormatTime(absl::RFC3339_sec, FromProto(act.time()), absl::UTCTimeZone()),
      act.reason().empty() ? "" : ": ", act.reason());
}

std::string Describe(const v1::Origin& origin) {
  std::vector<std::string> parts;
  const auto add = [&](std::string_view what, const std::string& value) {
    if (!value.empty()) parts.push_back(fmt::format("{} {}", what, value));
  };
  if (origin.via_agent()) parts.emplace_back("an agent");
  add("thread", origin.thread_id());
  add("run", origin.run_id());
  add("repository", origin.repository());
  add("ref", origin.ref());
  add("commit", origin.commit());
  add("archive", origin.archive());
  add("of digest", origin.archive_digest());
  add("path", origin.path());
  return Join(parts, ", ");
}

std::string Describe(const v1::ScanFinding& finding, const std::string& folder) {
  std::string text = JoinPath(folder, finding.file());
  if (finding.line() > 0) text += fmt::format(":{}", finding.line());
  text += fmt::format(": finding {}, {} risk: {}", finding.number(), ConfigName(finding.risk()),
                      finding.message());
  if (!finding.excerpt().empty()) text += ": " + RevealInvisible(finding.excerpt());
  text += fmt::format(" [{}]", finding.rule());
  return finding.has_waiver() ? text + ", waived by " + Describe(finding.waiver()) : text;
}

std::string DescribeVersions(const v1::Skill& skill) {
  std::vector<std::string> versions;
  for (const v1::IndexedVersion& listed : skill.versions()) {
    std::vector<std::string> marks;
    for (const auto& [tag, tagged] : skill.tags()) {
      if (tagged == listed.version()) marks.push_back(tag);
    }
    std::ranges::sort(marks);
    if (!listed.deprecation().empty()) marks.emplace_back("deprecated");
    if (listed.revoked()) marks.emplace_back("revoked");
    versions.push_back(marks.empty()
                           ? listed.version()
                           : fmt::format("{} ({})", listed.version(), fmt::join(marks, ", ")));
  }
  return Join(versions, ", ");
}

void PrintBlockers(const v1::SkillVersion& version) {
  for (const std::string& blocker : version.blockers())
    PrintNote(fmt::format("{} is not released: {}", NameOf(version), blocker));
}

}  // namespace deft::cli
