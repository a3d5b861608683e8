#include "skill_registry/gate/sarif.h"

#include <algorithm>

#include "common/base/json.h"
#include "common/base/secrets.h"
#include "common/base/text.h"
#include "common/files/path.h"

namespace deft::registry {
namespace {

// A result with no level has its rule's, and failing that "warning".
v1::Risk RiskOf(const json::value& result, const json::value& run) {
  std::string_view level = StringOf(Member(result, "level"));
  for (const json::value& rule : ArrayOf(Member(Member(Member(run, "tool"), "driver"), "rules"))) {
    if (level.empty() && Member(rule, "id") == Member(result, "ruleId"))
      level = StringOf(Member(Member(rule, "defaultConfiguration"), "level"));
  }
  return level == "error"                     ? v1::RISK_HIGH
         : level == "note" || level == "none" ? v1::RISK_LOW
                                              : v1::RISK_MEDIUM;
}

std::string Shown(const json::value& text, size_t limit) {
  return RevealInvisible(Abbreviate(MaskSecrets(StringOf(text)), limit));
}

}  // namespace

StatusOr<std::vector<v1::ScanFinding>> ReadSarif(std::string_view text, const std::string& scanner,
                                                 std::string_view folder) {
  ASSIGN_OR_RETURN(const json::value log, ParseJson(text));
  if (ArrayOf(Member(log, "runs")).empty()) return InvalidArgument("not SARIF with a run");
  std::vector<v1::ScanFinding> findings;
  for (const json::value& run : ArrayOf(Member(log, "runs"))) {
    const auto has_failed = [](const json::value& invocation) {
      return Member(invocation, "executionSuccessful") == false;
    };
    if (!Member(run, "results").is_array() ||
        std::ranges::any_of(ArrayOf(Member(run, "invocations")), has_failed)) {
      return InvalidArgument("SARIF of a scan that did not finish");
    }
    for (const json::value& result : ArrayOf(Member(run, "results"))) {
      if (Member(result, "kind") == "pass" || Member(result, "kind") == "notApplicable") continue;
      v1::ScanFinding& finding = findings.emplace_back();
      finding.set_rule(fmt::format("{}/{}", scanner, Shown(Member(result, "ruleId"), 200)));
      finding.set_risk(RiskOf(result, run));
      finding.set_message(Shown(Member(Member(result, "message"), "text"), 500));
      if (ArrayOf(Member(result, "locations")).empty()) continue;
      const json::value& place =
          Member(ArrayOf(Member(result, "locations")).front(), "physicalLocation");
      std::string file = Shown(Member(Member(place, "artifactLocation"), "uri"), 1'024);
      if (file.starts_with("file://")) file.erase(0, 7);
      finding.set_file(IsBelow(file, folder) ? file.substr(folder.size() + 1) : file);
      finding.set_line(CountOf(Member(Member(place, "region"), "startLine")));
    }
  }
  return findings;
}

}  // namespace deft::registry
