#include "cli/commands/run_printer.h"

#include <vector>

#include "cli/terminal.h"
#include "common/attest/release.h"
#include "common/base/json.h"
#include "common/base/proto.h"
#include "common/base/text.h"
#include "common/skill/diagnostic.h"

namespace deft::cli {
namespace {

constexpr size_t kLineCharacters = 200;
constexpr size_t kOutputLines = 6;

std::string Label(const v1::LoadedSkill& skill) {
  return skill.name() + (skill.signed_() ? "@" + skill.version() : " (unsigned)");
}

void ShowSkills(const v1::SkillsLoaded& loaded) {
  for (const v1::Diagnostic& diagnostic : loaded.diagnostics())
    PrintNote(FormatDiagnostic(diagnostic));
  if (loaded.diagnostics_omitted() > 0)
    PrintNote(Plural(loaded.diagnostics_omitted(), "more diagnostic"));
  std::vector<std::string> labels;
  for (const v1::LoadedSkill& skill : loaded.skills()) labels.push_back(Label(skill));
  PrintNote(Abbreviate(fmt::format("{}{}{}", Plural(loaded.skill_count(), "skill"),
                                   labels.empty() ? "" : ": ", fmt::join(labels, ", ")),
                       kLineCharacters));
}

// "read_file /workspace/a.md" for a call with one text argument, and otherwise its JSON.
void ShowCall(const v1::ToolCall& call) {
  const json::value arguments = ParseJson(call.arguments()).value_or(nullptr);
  std::string_view shown = call.arguments();
  if (arguments.is_object() && arguments.get_object().size() == 1) {
    const json::value& only = arguments.get_object().begin()->value();
    if (only.is_string()) shown = StringOf(only);
  }
  PrintNote(Abbreviate(fmt::format("> {} {}", call.name(), ReplaceAll(shown, "\n", "\\n")),
                       kLineCharacters));
}

void ShowResult(const v1::ToolResult& result) {
  if (result.has_file_read()) {
    PrintNote(fmt::format("< read {} ({})", result.file_read().path(),
                          Plural(result.file_read().size(), "byte")));
    return;
  }
  // The last line of a result is its verdict, such as an exit code.
  const std::vector<std::string_view> lines = SplitLines(result.content());
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i < kOutputLines || i + 1 == lines.size()) {
      PrintNote(fmt::format("< {}", Abbreviate(ReplaceAll(lines[i], "\t", " "), kLineCharacters)));
    } else if (i == kOutputLines) {
      PrintNote("< … " + Plural(lines.size() - kOutputLines - 1, "more line"));
    }
  }
}

}  // namespace

void RunPrinter::Show(const v1::RunResponse& update) {
  if (update.has_delta()) {
    PrintText(update.delta().text());
    text_shown_ += update.delta().text();
    return;
  }
  const v1::Event& event = update.event();
  if (event.has_assistant_message()) ShowReply(event.assistant_message());
  EndText();
  if (event.has_skills_loaded()) ShowSkills(event.skills_loaded());
  for (const v1::Diagnostic& diagnostic : event.memory_loaded().diagnostics()) {
    PrintNote(FormatDiagnostic(diagnostic));
  }
  if (event.has_tool_result()) ShowResult(event.tool_result());
  if (event.has_skill_activated()) {
    const v1::LoadedSkill& skill = event.skill_activated().skill();
    PrintNote(fmt::format("activated {} {} from {}", Label(skill), ShortDigest(skill.digest()),
                          skill.source()));
  }
  if (event.has_model_retried()) {
    const absl::Duration delay =
        absl::Ceil(FromProto(event.model_retried().delay()), absl::Milliseconds(100));
    PrintNote(fmt::format("trying the model again in {}: {}", absl::FormatDuration(delay),
                          event.model_retried().cause()));
  }
  if (event.has_run_finished()) {
    const v1::RunFinished& end = event.run_finished();
    const uint64_t tokens = end.usage().input_tokens() + end.usage().output_tokens();
    PrintNote(fmt::format("{}{}; continue with --thread {}", Plural(end.steps(), "step"),
                          tokens > 0 ? ", " + Plural(tokens, "token") : "", update.thread_id()));
  }
}

void RunPrinter::ShowReply(const v1::AssistantMessage& reply) {
  // Deltas can be missed, and the message has the whole text.
  if (!reply.text().starts_with(text_shown_)) EndText();
  PrintText(std::string_view(reply.text()).substr(text_shown_.size()));
  text_shown_ = reply.text();
  EndText();
  if (reply.stop_reason() == v1::STOP_REASON_LENGTH) {
    PrintNote("warning: the model reached its output limit, so this reply is cut short");
  } else if (reply.stop_reason() == v1::STOP_REASON_CONTENT_FILTER) {
    PrintNote("warning: the provider's content filter withheld some or all of this reply");
  } else if (reply.text().empty() && reply.tool_calls().empty()) {
    PrintNote("warning: the model's reply is empty");
  }
  for (const v1::ToolCall& call : reply.tool_calls()) ShowCall(call);
}

void RunPrinter::ShowReceipt(const v1::Receipt& receipt) {
  std::string mounted = Plural(receipt.skill_count(), "skill");
  if (receipt.skill_count() == 1 && receipt.skills_size() == 1 && receipt.skills(0).has_release()) {
    const v1::Release& release = receipt.skills(0).release();
    mounted = fmt::format("{} {}", VersionName(release), ShortDigest(release.digest()));
  }
  PrintNote(fmt::format("receipt verified: {} mounted, exit code {}, {} changed", mounted,
                        receipt.outcome().exit_code(),
                        Plural(receipt.outcome().changes_size(), "path")));
}

void RunPrinter::EndText() {
  if (!text_shown_.empty() && !text_shown_.ends_with('\n')) PrintText("\n");
  text_shown_.clear();
}

}  // namespace deft::cli
