#include "agent_service/evaluation/plan.h"

#include <algorithm>
#include <set>

#include <re2/re2.h>

#include "agent_service/files/file_tree.h"
#include "agent_service/skills/sources/source.h"
#include "common/base/proto.h"
#include "common/base/text.h"
#include "common/config/config_file.h"
#include "common/files/path.h"

namespace deft::agent {
namespace {

constexpr std::string_view kFolder = "evals";
constexpr std::string_view kPlanFile = "evals/cases.yaml";
constexpr int kMaxCases = 100;
constexpr uint32_t kMaxTrials = 50;

Status CheckCheck(const v1::OutcomeCheck& check) {
  if (check.ByteSizeLong() == 0) return InvalidArgument("one of its checks is empty");
  if (!check.file().empty()) RETURN_IF_ERROR(NormalizePath(check.file()).status());
  for (const std::string& pattern : {check.matches(), check.does_not_match()}) {
    if (const RE2 compiled(pattern, RE2::Quiet); !compiled.ok())
      return InvalidArgument("{} is no regular expression: {}", Quote(pattern), compiled.error());
  }
  return OkStatus();
}

Status CheckCase(const v1::EvaluationCase& one, const SkillBundle& skill) {
  if (Trim(one.name()).empty() || CountCharacters(one.name()) > 100)
    return InvalidArgument("it needs a name, of at most 100 characters");
  if (Trim(one.prompt()).empty()) return InvalidArgument("it has no prompt");
  if (!one.has_activates()) return InvalidArgument("it needs `activates: true` or `false`");
  for (const auto& [target, source] : one.files()) {
    ASSIGN_OR_RETURN(const std::string path, NormalizePath(target));
    if (!IsBelow(path, kWorkspacePath)) return InvalidArgument("{} is not in /workspace", path);
    if (skill.manifest().Find(source) == nullptr)
      return InvalidArgument("{} is not a file of the skill", Quote(source));
  }
  for (const v1::OutcomeCheck& check : one.checks()) RETURN_IF_ERROR(CheckCheck(check));
  return OkStatus();
}

Status CheckPlan(const v1::EvaluationPlan& plan, const SkillBundle& skill) {
  if (plan.cases().empty() || plan.cases_size() > kMaxCases)
    return InvalidArgument("it must have from 1 to 100 `cases`");
  if (plan.min_pass_rate() <= 0 || plan.min_pass_rate() > 1)
    return InvalidArgument("min_pass_rate must be above 0, and at most 1");
  std::set<std::string_view> names;
  for (const v1::EvaluationCase& one : plan.cases()) {
    RETURN_IF_ERROR(Annotate(CheckCase(one, skill),
                             fmt::format("case {}, {}", names.size() + 1, Quote(one.name()))));
    if (!names.insert(one.name()).second)
      return InvalidArgument("two cases are named {}", Quote(one.name()));
  }
  return OkStatus();
}

}  // namespace

StatusOr<v1::EvaluationPlan> ReadPlan(const SkillBundle& skill, const v1::EvaluateHeader& header) {
  const v1::FileEntry* file = skill.manifest().Find(kPlanFile);
  if (file == nullptr) return InvalidArgument("the skill has no {}", kPlanFile);
  v1::EvaluationPlan plan;
  plan.set_min_pass_rate(0.8);
  RETURN_IF_ERROR(ParseConfig(skill.blobs().at(file->digest()), kPlanFile, plan));
  RETURN_IF_ERROR(Annotate(CheckPlan(plan, skill), kPlanFile));
  if (plan.max_steps() == 0) plan.set_max_steps(50);
  if (plan.trials() == 0) plan.set_trials(5);
  if (header.trials() > 0) plan.set_trials(header.trials());
  if (plan.trials() > kMaxTrials) return InvalidArgument("a case may have at most 50 trials");

  for (const std::string& name : header.cases()) {
    if (std::ranges::count(plan.cases(), name, &v1::EvaluationCase::name) == 0)
      return InvalidArgument("{} has no case {}", kPlanFile, Quote(name));
  }
  EraseIf(*plan.mutable_cases(), [&](const v1::EvaluationCase& one) {
    return !header.cases().empty() && std::ranges::count(header.cases(), one.name()) == 0;
  });
  return plan;
}

StatusOr<Candidate> Candidate::Of(const SkillBundle& skill, const Platform& platform) {
  SkillReading reading = skill.Read(Reading::kLenient, "", "");
  if (!reading.ok()) {
    return InvalidArgument("the skill does not load: {}",
                           FormatDiagnostic(*std::ranges::find_if(reading.diagnostics, IsError)));
  }
  const v1::Needs needs = ReadNeeds(reading.frontmatter, reading.diagnostics);
  if (const Status fits = platform.Check(needs.works_with()); !fits.ok())
    return InvalidArgument("the skill does not load here: {}", MessageOf(fits));
  std::vector<SkillFile> files;
  for (const v1::FileEntry& file : skill.manifest().files()) {
    if (!IsBelow(file.path(), kFolder))
      files.push_back({file.path(), file.executable(), skill.blobs().at(file.digest())});
  }
  ASSIGN_OR_RETURN(SkillBundle shown, SkillBundle::Of(std::move(files)));
  return Candidate{reading.frontmatter.name(), IsHidden(reading.frontmatter), std::move(shown)};
}

std::string Candidate::Unpinned(std::string prompt) const {
  const RE2 pin(fmt::format(R"(^((?:/[^\s/]+\s+)*)/{}(?:\s+|$))", RE2::QuoteMeta(name)));
  while (RE2::Replace(&prompt, pin, R"(\1)")) {
  }
  return prompt.empty() ? name : prompt;
}

Status CheckTestsChoice(const v1::EvaluationPlan& plan, const Candidate& candidate) {
  const auto is_a_choice = [&](const v1::EvaluationCase& one) {
    return one.activates() && candidate.Unpinned(one.prompt()) == one.prompt();
  };
  if (candidate.is_hidden || std::ranges::any_of(plan.cases(), is_a_choice)) return OkStatus();
  return InvalidArgument("the gate needs a case that should activate the skill without pinning it");
}

std::vector<std::string> FailuresOf(const v1::OutcomeCheck& check, std::string_view text) {
  std::vector<std::string> failures;
  const auto expect = [&](const std::string& given, bool holds, std::string_view otherwise) {
    if (given.empty() || holds) return;
    failures.push_back(fmt::format("{} {} {}", check.file().empty() ? "the answer" : check.file(),
                                   otherwise, Quote(given)));
  };
  const auto has = [&](const std::string& part) { return Find(text, part) != std::string::npos; };
  expect(check.contains(), has(check.contains()), "lacks");
  expect(check.lacks(), !has(check.lacks()), "contains");
  expect(check.matches(), RE2::PartialMatch(text, check.matches()), "does not match");
  expect(check.does_not_match(), !RE2::PartialMatch(text, check.does_not_match()), "matches");
  return failures;
}

}  // namespace deft::agent
