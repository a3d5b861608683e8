#include "cli/eval/report.h"

#include <algorithm>

#include "cli/terminal.h"
#include "common/base/proto.h"
#include "common/base/text.h"
#include "common/skill/evaluation.h"

namespace deft::cli {
namespace {

double SecondsOf(const v1::Tally& tally) {
  return absl::ToDoubleSeconds(FromProto(tally.duration()));
}

std::vector<std::string> RowOf(const v1::CaseResult& result, bool with_skill) {
  const v1::Tally& tally = with_skill ? result.with_skill() : result.without_skill();
  const auto of_all = [&](uint32_t count) { return fmt::format("{}/{}", count, tally.trials()); };
  return {with_skill ? result.name() : "",
          with_skill ? "with" : "without",
          with_skill ? fmt::format("{} ({})", of_all(tally.activations()),
                                   result.activates() ? "should" : "should not")
                     : "-",
          of_all(tally.passes()),
          std::to_string(tally.tokens() / tally.trials()),
          fmt::format("{:.1f} s", SecondsOf(tally) / tally.trials()),
          !with_skill       ? ""
          : result.passed() ? "passed"
                            : "FAILED"};
}

// XML cannot hold most controls, or these two code points, even as references.
std::string Xml(std::string_view text) {
  return EscapeAttribute(ReplaceAll(ReplaceAll(text, "\uFFFE", "?"), "\uFFFF", "?"));
}

std::string PropertiesOf(std::string_view side, const v1::Tally& tally) {
  std::string text;
  const auto add = [&](std::string_view name, auto value) {
    text += fmt::format("        <property name=\"{}.{}\" value=\"{}\"/>\n", side, name, value);
  };
  add("trials", tally.trials());
  add("activations", tally.activations());
  add("passes", tally.passes());
  add("tokens", tally.tokens());
  add("seconds", fmt::format("{:.3f}", SecondsOf(tally)));
  return text;
}

std::string TestCaseOf(const v1::CaseResult& result, const EvaluationReport& report) {
  const v1::Tally& tally = result.with_skill();
  std::string failures;
  for (const v1::Trial& trial : report.trials) {
    if (trial.case_name() == result.name() && trial.with_skill() && !trial.failures().empty())
      failures += Xml(Describe(trial)) + '\n';
  }
  const std::string verdict =
      result.passed()
          ? fmt::format("<system-out>{}</system-out>", failures)
          : fmt::format(
                "<failure message=\"{} of {} trials passed, and {:.0f}% must\">{}</failure>",
                tally.passes(), tally.trials(), report.evaluation.min_pass_rate() * 100, failures);
  return fmt::format(
      "    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">\n"
      "      <properties>\n{}{}      </properties>\n      {}\n    </testcase>\n",
      Xml(report.evaluation.skill()), Xml(result.name()), SecondsOf(tally),
      PropertiesOf("with_skill", tally),
      result.has_without_skill() ? PropertiesOf("without_skill", result.without_skill()) : "",
      verdict);
}

}  // namespace

std::string Describe(const v1::Trial& trial) {
  return fmt::format(
      "{}, trial {}: {}", trial.case_name(), trial.number(),
      trial.failures().empty()
          ? "passed"
          : fmt::format("{} (deft trace {})", fmt::join(trial.failures(), "; "), trial.run_id()));
}

void PrintEvaluation(const v1::Evaluation& evaluation) {
  std::vector<std::vector<std::string>> rows;
  for (const v1::CaseResult& result : evaluation.cases()) {
    rows.push_back(RowOf(result, true));
    if (result.has_without_skill()) rows.push_back(RowOf(result, false));
  }
  PrintTable({"CASE", "SKILL", "ACTIVATED", "PASSED", "MEAN TOKENS", "MEAN TIME", "VERDICT"},
             std::move(rows), "");
  PrintLine(fmt::format("{}: {}", evaluation.skill(), deft::Describe(evaluation)));
}

std::string ToJunit(const EvaluationReport& report, const Status& ended) {
  const v1::Evaluation& evaluation = report.evaluation;
  std::string cases;
  double seconds = 0;
  for (const v1::CaseResult& result : evaluation.cases()) {
    cases += TestCaseOf(result, report);
    seconds += SecondsOf(result.with_skill());
  }
  const int errors = ended.ok() ? 0 : 1;
  if (errors > 0) {
    cases += fmt::format(
        "    <testcase classname=\"deft\" name=\"eval\"><error message=\"{}\"/></testcase>\n",
        Xml(MessageOf(ended)));
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" time=\"{:.3f}\">\n"
      "    <properties>\n"
      "      <property name=\"digest\" value=\"{}\"/>\n"
      "      <property name=\"agent\" value=\"{}\"/>\n"
      "      <property name=\"model\" value=\"{}\"/>\n"
      "    </properties>\n{}  </testsuite>\n</testsuites>\n",
      Xml(evaluation.skill()), evaluation.cases_size() + errors,
      std::ranges::count(evaluation.cases(), false, &v1::CaseResult::passed), errors, seconds,
      Xml(evaluation.digest()), Xml(evaluation.agent()), Xml(evaluation.model()), cases);
}

}  // namespace deft::cli
