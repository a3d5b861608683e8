#include "agent_service/tools/shell.h"

#include <algorithm>
#include <set>
#include <utility>

#include "agent_service/tools/command_hints.h"
#include "common/attest/receipt.h"
#include "common/base/text.h"
#include "common/command/remarks.h"
#include "common/files/path.h"
#include "common/files/tree.h"
#include "common/rpc/retry.h"

namespace deft::agent {
namespace {

constexpr int64_t kMaxTimeoutSeconds = 3600;

// The sandbox refuses an index older than one it has seen, as when a skill is published between our
// fetching the index and its reading it. Nothing has run then.
constexpr int kMaxIndexRaces = 5;

// The agent's side of one command.
class Host final : public CommandHost {
 public:
  Host(Run& run, const v1::ToolCall& call, const Shipment& shipment)
      : run_(run), call_(call), shipment_(shipment) {}

  Task<StatusOr<std::string>> LoadBlob(const Digest& digest) override {
    const auto document = shipment_.documents.find(digest.text());
    if (document != shipment_.documents.end()) co_return *document->second;
    co_return co_await run_.bulk().Run(
        [&] { return run_.store().GetBlob(run_.caller().tenant, digest); });
  }

  Task<Status> StoreBlob(const Digest& digest, std::string content) override {
    stored_.insert(digest.text());
    co_return co_await run_.bulk().Run(
        [&] { return run_.store().PutBlob(Holder::Of(run_.thread()), digest, content); });
  }

  Task<Status> BeforeNetwork(const v1::Grants& grants) override {
    return run_.BeginOutsideCall(call_, {grants.domains().begin(), grants.domains().end()});
  }

  void OnOutput(const v1::Output& output) override {
    stdout_ += output.stdout();
    stderr_ += output.stderr();
  }

  // The writes that make the store agree with what the command left. Each applies only if its path
  // is still as the command found it.
  StatusOr<std::vector<FileWrite>> Writes(const v1::Outcome& outcome) const {
    if (outcome.changes().empty()) return std::vector<FileWrite>();
    std::set<std::string_view> contents(stored_.begin(), stored_.end());
    for (const Shipment::Baseline& baseline : shipment_.baselines) {
      for (const auto& [path, entry] : baseline.entries) contents.insert(entry.digest());
    }
    std::vector<FileWrite> writes;
    for (v1::FileChange change : outcome.changes()) {
      v1::FileEntry& entry = *change.mutable_entry();
      const auto baseline = std::ranges::find_if(shipment_.baselines, [&](const auto& candidate) {
        return IsBelow(entry.path(), candidate.volume.mount);
      });
      if (baseline == shipment_.baselines.end() ||
          (IsRegular(entry) && !contents.contains(entry.digest()))) {
        return DataLoss("the sandbox reported a change to {} that it cannot have made",
                        Quote(entry.path()));
      }
      entry.set_path(entry.path().substr(baseline->volume.mount.size() + 1));
      RETURN_IF_ERROR(change.deleted() ? CheckRelativePath(entry.path()) : CheckEntry(entry));
      RETURN_IF_ERROR(CheckAllowed(*baseline, change));
      const auto before = baseline->entries.find(entry.path());
      writes.push_back({baseline->volume, std::move(change),
                        before == baseline->entries.end() ? 0 : before->second.version()});
    }
    return writes;
  }

  // May block.
  std::vector<std::string> Hints(const std::vector<std::string>& skill_folders) const {
    return PathHints(run_.files(), skill_folders, AsLines(stderr_) + AsLines(stdout_));
  }

  // What the model is told.
  std::string Describe(const ExecutedCommand& executed, const Status& refusal,
                       const std::vector<std::string>& hints) const {
    const v1::Outcome& outcome = executed.receipt.outcome();
    std::string text = AsLines(stdout_);
    if (!stderr_.empty()) text += "[stderr]\n" + AsLines(stderr_);
    for (const std::string& what : outcome.discarded())
      text += fmt::format("[Not saved: {}.]\n", what);
    if (!refusal.ok())
      text += fmt::format("[Not saved: every change, because {}.]\n", MessageOf(refusal));
    for (const std::string& remark : RemarksOn(executed, stderr_))
      text += fmt::format("[{}.]\n", remark);
    for (const std::string& hint : hints) text += fmt::format("[Hint: {}.]\n", hint);
    return text + fmt::format("[Exit code {}]", outcome.exit_code());
  }

 private:
  Status CheckAllowed(const Shipment::Baseline& baseline, const v1::FileChange& change) const {
    const std::string& relative = change.entry().path();
    v1::FileEntry entry = change.entry();
    entry.set_path(JoinPath(baseline.volume.mount, relative));
    const auto below = baseline.withheld.lower_bound(relative + '/');
    if (baseline.withheld.contains(relative) ||
        (below != baseline.withheld.end() && IsBelow(*below, relative))) {
      return PermissionDenied("{} is or holds something that commands may not see", entry.path());
    }
    const v1::PermissionMode mode = shipment_.policy.For(v1::OPERATION_WRITE, entry);
    if (mode == v1::PERMISSION_MODE_ALLOW) return OkStatus();
    return PermissionDenied(
        "commands may not write {}{}", entry.path(),
        mode == v1::PERMISSION_MODE_INTERRUPT ? ", which needs approval; use the file tools" : "");
  }

  static std::string AsLines(std::string_view bytes) {
    // Some model servers refuse a NUL.
    std::string text = ReplaceAll(ToValidUtf8(bytes), std::string_view("\0", 1), "\uFFFD");
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
    return text;
  }

  Run& run_;
  const v1::ToolCall& call_;
  const Shipment& shipment_;
  std::set<std::string> stored_;
  std::string stdout_;
  std::string stderr_;
};

}  // namespace

Parameter Shell::TimeoutParameter() {
  return {"timeout", Parameter::Type::kInteger, false, "Seconds, default 120"};
}

Task<StatusOr<ToolOutput>> Shell::Execute(Run& run, const v1::ToolCall& call,
                                          const Arguments& arguments, v1::Command command) const {
  command.set_run_id(run.id());
  command.set_call_id(call.id());
  if (const std::optional<int64_t> seconds = arguments.Integer("timeout")) {
    if (*seconds < 0 || *seconds > kMaxTimeoutSeconds) {
      co_return InvalidArgument("timeout must be from 0 to 3600 seconds, not {}", *seconds);
    }
    // There is always a limit, so 0 gets the default.
    command.mutable_limits()->mutable_timeout()->set_seconds(*seconds);
  }
  // A command that did not finish has changed no file, so only the network makes it unsafe to
  // repeat.
  OutageRetries retries(sandbox_->endpoint());
  for (int races = 0;;) {
    StatusOr<ToolOutput> output = co_await Try(run, call, command);
    if (output.ok() || IsStoreOutage(output.status()) ||
        run.conversation().OutsideCallOf(call.id()) != nullptr) {
      co_return output;
    }
    const bool again = absl::IsAborted(output.status())
                           ? ++races < kMaxIndexRaces
                           : co_await retries.After(output.status(), run.stop());
    if (!again) co_return output;
  }
}

Task<StatusOr<ToolOutput>> Shell::Try(Run& run, const v1::ToolCall& call,
                                      const v1::Command& command) const {
  Shipment shipment{.policy = run.files().policy(), .command = command};
  for (const auto& mount : run.files().mounts()) {
    if (mount->is_in_shell()) CO_RETURN_IF_ERROR(co_await mount->Ship(shipment));
  }
  Host host(run, call, shipment);
  const CallOptions options = tokens_->For(run, kSandboxName, call.id());
  const ThreadKey& thread = run.thread();
  CO_ASSIGN_OR_RETURN(ExecutedCommand executed,
                      co_await sandbox_->Execute(options, shipment.command, host,
                                                 Key({thread.tenant, thread.user, thread.id})));
  StatusOr<std::vector<FileWrite>> writes = host.Writes(executed.receipt.outcome());
  if (!absl::IsPermissionDenied(writes.status())) CO_RETURN_IF_ERROR(writes.status());
  std::vector<std::string> skill_folders;
  for (const auto& [name, active] : run.conversation().active_skills())
    skill_folders.emplace_back(ParentOf(active.skill.path()));
  if (IsBelow(command.script(), kSkillsPath))
    skill_folders = {JoinPath(kSkillsPath, Split(command.script(), '/')[2])};
  std::vector<std::string> hints;
  if (!skill_folders.empty())
    hints = co_await run.bulk().Run([&] { return host.Hints(skill_folders); });
  ToolOutput output = TextOutput(host.Describe(executed, writes.status(), hints));
  for (std::string& argument : ArgumentsOf(command))
    output.result.add_command_arguments(std::move(argument));
  output.result.set_is_error(!writes.ok());
  if (writes.ok()) output.writes = *std::move(writes);
  *output.result.mutable_receipt() = std::move(executed.envelope);
  co_return output;
}

}  // namespace deft::agent
