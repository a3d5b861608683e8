// `deft exec` plays the agent's part: it fetches and verifies the skills, and serves their files to
// the sandbox.
#include <unistd.h>

#include <map>
#include <utility>

#include "cli/client.h"
#include "cli/commands/commands.h"
#include "cli/terminal.h"
#include "common/async/workers.h"
#include "common/auth/token.h"
#include "common/base/json.h"
#include "common/base/proto.h"
#include "common/base/text.h"
#include "common/clients/registry_client.h"
#include "common/clients/sandbox_client.h"
#include "common/skill/reference.h"

namespace deft::cli {
namespace {

class LocalHost final : public CommandHost {
 public:
  explicit LocalHost(bool capture_output) : capture_output_(capture_output) {}

  // Returns the blob's digest.
  std::string Offer(std::string blob) {
    std::string digest = Digest::Of(blob).text();
    blobs_.emplace(digest, std::move(blob));
    return digest;
  }

  Task<StatusOr<std::string>> LoadBlob(const Digest& digest) override {
    const auto blob = blobs_.find(digest.text());
    if (blob == blobs_.end())
      co_return NotFound("the sandbox asked for the unknown blob {}", digest.text());
    co_return blob->second;
  }

  // There is no thread to keep files in.
  Task<Status> StoreBlob(const Digest& /*digest*/, std::string /*content*/) override {
    co_return OkStatus();
  }

  void OnOutput(const v1::Output& output) override {
    if (capture_output_) {
      captured_stdout += output.stdout();
      captured_stderr += output.stderr();
    } else {
      WriteRaw(STDOUT_FILENO, output.stdout());
      WriteRaw(STDERR_FILENO, output.stderr());
    }
  }

  std::string captured_stdout;
  std::string captured_stderr;

 private:
  bool capture_output_;
  std::map<std::string, std::string> blobs_;
};

Task<Status> MountSkills(const v1::ClientConfig& config, const std::vector<std::string>& references,
                         LocalHost& host, v1::Command& command) {
  CO_ASSIGN_OR_RETURN(const auto registry,
                      RegistryClient::Create(config.registry(), config.trust()));
  CO_ASSIGN_OR_RETURN(const std::string tenant, ClaimedTenant(config.token()));
  const CallOptions options{config.token()};
  std::map<std::string, std::shared_ptr<const FetchedIndex>> indexes;
  v1::SkillSet set;
  for (const std::string& text : references) {
    CO_ASSIGN_OR_RETURN(const SkillReference reference, SkillReference::ParseOne(text));
    auto& fetched = indexes[reference.namespace_name];
    if (fetched == nullptr) {
      CO_ASSIGN_OR_RETURN(
          fetched, co_await registry->GetIndex(options, tenant, reference.namespace_name, nullptr));
      command.add_index_digests(host.Offer(fetched->index.blob()));
    }
    const v1::IndexedSkill* listed = fetched->index.FindSkill(reference.name);
    if (listed == nullptr) {
      co_return NotFound("there is no skill {} in the namespace {}", Quote(reference.name),
                         reference.namespace_name);
    }
    CO_ASSIGN_OR_RETURN(const v1::IndexedVersion version, reference.selector.Select(*listed));
    CO_ASSIGN_OR_RETURN(
        const VerifiedSkill skill,
        co_await registry->Fetch(options, fetched->index, reference.name, version.version()));

    for (const auto& [digest, content] : skill.bundle().blobs()) host.Offer(content);
    v1::MountedSkill& mounted = *set.add_skills();
    mounted.set_name(reference.name);
    mounted.set_digest(host.Offer(skill.bundle().manifest().text()));
    *mounted.mutable_release() = skill.release().envelope();
  }
  command.set_skill_set_digest(host.Offer(set.SerializeAsString()));
  co_return OkStatus();
}

void PrintAsJson(const LocalHost& host, const ExecutedCommand& executed) {
  WriteRaw(STDOUT_FILENO,
           fmt::format(R"({{"exit_code":{},"stdout":{},"stderr":{},"receipt":{},"envelope":{}}})"
                       "\n",
                       executed.receipt.outcome().exit_code(),
                       JsonString(ToValidUtf8(host.captured_stdout)),
                       JsonString(ToValidUtf8(host.captured_stderr)),
                       ToJson(executed.receipt, JsonStyle::kListing), ToJson(executed.envelope)));
}

void PrintRemarks(const v1::Receipt& receipt) {
  const v1::Outcome& outcome = receipt.outcome();
  if (outcome.termination() == v1::TERMINATION_TIMED_OUT) {
    PrintNote("deft: the command timed out after " +
              absl::FormatDuration(FromProto(receipt.limits().timeout())));
  }
  if (outcome.output_bytes_dropped() > 0) {
    PrintNote(fmt::format("deft: the output passed its limit, and the last {} were dropped",
                          Plural(outcome.output_bytes_dropped(), "byte")));
  }
  if (!outcome.changes().empty() || !outcome.discarded().empty()) {
    PrintNote("deft: the command wrote in /workspace, which `deft exec` does not keep");
  }
}

}  // namespace

StatusOr<int> Exec(const ExecOptions& options) {
  ASSIGN_OR_RETURN(const v1::ClientConfig config, LoadClientConfig());
  ASSIGN_OR_RETURN(const auto sandbox, SandboxClient::Create(config.sandbox(), config.trust()));
  v1::Command command;
  command.mutable_argv()->Add(options.argv.begin(), options.argv.end());
  command.set_call_id(RandomId("exec-"));
  *command.mutable_limits()->mutable_timeout() = ToProto(absl::Seconds(options.timeout_seconds));

  LocalHost host(options.json);
  Workers workers(1);
  if (!options.skills.empty())
    RETURN_IF_ERROR(workers.BlockOn(MountSkills(config, options.skills, host, command)));
  const CallOptions call{config.token()};
  ASSIGN_OR_RETURN(const ExecutedCommand executed,
                   workers.BlockOn(sandbox->Execute(call, command, host)));

  if (!options.receipt.empty())
    RETURN_IF_ERROR(WriteHostFile(options.receipt, ToJson(executed.envelope) + '\n'));
  if (options.json) {
    PrintAsJson(host, executed);
  } else {
    PrintRemarks(executed.receipt);
  }
  return executed.receipt.outcome().exit_code();
}

}  // namespace deft::cli
