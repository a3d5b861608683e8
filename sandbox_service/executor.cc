#include "sandbox_service/executor.h"

#include <algorithm>
#include <set>
#include <system_error>
#include <utility>

#include <absl/time/clock.h>

#include "common/attest/receipt.h"
#include "common/base/proto.h"
#include "common/base/text.h"
#include "common/files/path.h"
#include "common/files/tree.h"
#include "sandbox_service/cache/blob_transfer.h"
#include "sandbox_service/command_check.h"
#include "sandbox_service/jail/jail.h"
#include "sandbox_service/mounts/changes.h"
#include "sandbox_service/mounts/layout.h"

namespace deft::sandbox {
namespace {

constexpr size_t kMaxSkillsInReceipt = 100;
constexpr size_t kMaxDiscardedListed = 100;

// One command's private copy of a mount.
struct MountCopy {
  Bind bind;
  std::vector<v1::FileEntry> entries;
};

StatusOr<MountCopy> CopyMount(const v1::Mount& mount, const fs::path& scratch,
                              BlobTransfer& blobs) {
  MountCopy copy{.bind = {scratch / NameOf(mount.path()), mount.path(), mount.writable()}};
  if (!mount.tree_digest().empty()) {
    ASSIGN_OR_RETURN(const std::string blob, blobs.ReadDocument(mount.tree_digest()));
    ASSIGN_OR_RETURN(const v1::Tree tree, DecodeTree(blob));
    copy.entries.assign(tree.entries().begin(), tree.entries().end());
  }
  RETURN_IF_ERROR(blobs.FetchFiles(copy.entries));
  RETURN_IF_ERROR(LayOut(copy.entries, blobs.cache(), copy.bind.source));
  return copy;
}

// Each path must be an entry of the tree, and no link, so that the bind stays inside the copy.
Status ProtectPaths(const v1::Mount& mount, const MountCopy& copy, std::vector<Bind>& binds) {
  for (const std::string& path : mount.read_only_paths()) {
    const auto entry = std::ranges::lower_bound(copy.entries, path, {}, &v1::FileEntry::path);
    if (entry == copy.entries.end() || entry->path() != path || IsLink(*entry)) {
      return InvalidArgument("the read-only path {} is no file or folder of {}", Quote(path),
                             mount.path());
    }
    binds.push_back({copy.bind.source / path, JoinPath(mount.path(), path)});
  }
  return OkStatus();
}

// Runs the command, streams as much of its output as may be kept, and records how it ended.
StatusOr<v1::Outcome> RunCommand(const v1::Command& command, std::vector<std::string> jail_options,
                                 Peer& peer) {
  Hasher out;
  Hasher err;
  uint64_t room = command.limits().output_bytes();
  uint64_t dropped = 0;
  const auto relay = [&](OutputStream stream, std::string_view bytes) {
    const std::string_view kept = bytes.substr(0, room);
    room -= kept.size();
    dropped += bytes.size() - kept.size();
    if (kept.empty()) return;
    const bool is_stdout = stream == OutputStream::kStdout;
    (is_stdout ? out : err).Add(kept);
    v1::ExecuteResponse response;
    v1::Output& output = *response.mutable_output();
    *(is_stdout ? output.mutable_stdout() : output.mutable_stderr()) = kept;
    peer.Write(response);
  };
  ASSIGN_OR_RETURN(
      const JailExit exit,
      RunInJail(
          {std::move(jail_options), ArgumentsOf(command), FromProto(command.limits().timeout())},
          {.on_output = relay, .has_cancelled = [&] { return peer.HasCancelled(); }}));

  v1::Outcome outcome;
  outcome.set_termination(exit.timed_out ? v1::TERMINATION_TIMED_OUT : v1::TERMINATION_EXITED);
  outcome.set_exit_code(exit.exit_code);
  outcome.set_stdout_digest(std::move(out).Finish().text());
  outcome.set_stderr_digest(std::move(err).Finish().text());
  outcome.set_output_bytes_dropped(dropped);
  return outcome;
}

// Adds what changed to `outcome`, and sends the new contents.
Status ReturnChanges(const std::vector<MountCopy>& mounts, BlobTransfer& blobs,
                     v1::Outcome& outcome) {
  std::set<Digest> new_blobs;
  std::vector<std::string> discarded;
  for (const auto& [bind, before] : mounts) {
    if (!bind.writable) continue;
    const StatusOr<MountChanges> found =
        CollectChanges(bind.source, bind.target, before, blobs.cache());
    if (absl::IsResourceExhausted(found.status()) || absl::IsInvalidArgument(found.status())) {
      // The changes stand or fall together: what cannot be kept may be all that is left of a file
      // that the command moved or deleted.
      outcome.clear_changes();
      outcome.add_discarded(
          fmt::format("every change, because of {}: {}", bind.target, MessageOf(found.status())));
      return OkStatus();
    }
    RETURN_IF_ERROR(found.status());
    outcome.mutable_changes()->Add(found->changes.begin(), found->changes.end());
    new_blobs.insert(found->new_blobs.begin(), found->new_blobs.end());
    discarded.insert(discarded.end(), found->discarded.begin(), found->discarded.end());
  }
  if (const size_t count = discarded.size(); count > kMaxDiscardedListed) {
    discarded.resize(kMaxDiscardedListed);
    discarded.push_back(fmt::format("{} more", count - kMaxDiscardedListed));
  }
  outcome.mutable_discarded()->Add(discarded.begin(), discarded.end());
  for (const Digest& digest : new_blobs) RETURN_IF_ERROR(blobs.Send(digest));
  return OkStatus();
}

// The part of a receipt that is known before the command runs. `skills` may be null.
v1::Receipt BeginReceipt(const Caller& caller, const v1::Command& command,
                         const SkillMount* skills) {
  v1::Receipt receipt;
  receipt.set_tenant(caller.tenant);
  receipt.set_user(caller.user);
  receipt.set_via_agent(caller.via_agent);
  receipt.set_via_registry(caller.via_registry);
  receipt.set_run_id(command.run_id());
  receipt.set_call_id(command.call_id());
  receipt.set_command_digest(CommandDigest(command).text());
  receipt.set_runtime(command.runtime());
  *receipt.mutable_limits() = command.limits();
  *receipt.mutable_inputs() = command.mounts();
  *receipt.mutable_start_time() = ToProto(absl::Now());
  if (skills == nullptr) return receipt;

  receipt.set_skill_set_digest(command.skill_set_digest());
  receipt.set_skill_count(skills->skills.size());
  const std::set<std::string> active(command.active_skills().begin(),
                                     command.active_skills().end());
  for (const v1::ReceiptSkill& skill : skills->skills) {
    if (skills->skills.size() <= kMaxSkillsInReceipt || active.contains(skill.name())) {
      *receipt.add_skills() = skill;
    }
  }
  return receipt;
}

}  // namespace

CommandExecutor::CommandExecutor(ScratchFolder root, Runtime runtime,
                                 const v1::SandboxConfig& config, SigningKey key, Trust trust)
    : root_(std::move(root)),
      runtime_(std::move(runtime)),
      key_(std::move(key)),
      max_timeout_(DurationOr(config.max_timeout(), absl::Hours(1))),
      skill_mounts_(root_.path(), std::move(trust), config.allow_unsigned()) {}

StatusOr<std::unique_ptr<CommandExecutor>> CommandExecutor::Create(const v1::SandboxConfig& config,
                                                                   SigningKey key, Trust trust) {
  std::error_code error;
  const fs::path parent =
      config.cache_dir().empty() ? fs::temp_directory_path(error) : fs::path(config.cache_dir());
  constexpr std::string_view kRemedy =
      "set sandbox.cache_dir to a folder that sandbox.user can write";
  if (error) return FailedPrecondition("{}: TMPDIR: {}", kRemedy, error.message());
  for (const fs::path& secret : {parent, fs::path(config.signing_key_file())}) {
    if (Runtime::Exposes(secret)) {
      return InvalidArgument("{} is under /usr, which every command can read", secret.string());
    }
  }
  ASSIGN_OR_RETURN(ScratchFolder root, Annotate(ScratchFolder::CreateServiceRoot(parent), kRemedy));
  ASSIGN_OR_RETURN(Runtime runtime, Runtime::Create(root.path()));
  RETURN_IF_ERROR(BecomeJailReaper());

  std::unique_ptr<CommandExecutor> executor(new CommandExecutor(
      std::move(root), std::move(runtime), config, std::move(key), std::move(trust)));
  if (const Status probed = executor->ProbeJail(); !probed.ok()) {
    return FailedPrecondition(
        "{}. The sandbox needs bubblewrap 0.8 or later, and a host that lets an ordinary user "
        "create user namespaces",
        MessageOf(probed));
  }
  return executor;
}

Status CommandExecutor::ProbeJail() const {
  ASSIGN_OR_RETURN(const ScratchFolder scratch, ScratchFolder::Create(root_.path(), "probe-"));
  const Bind workspace{scratch.path(), std::string(kWorkspacePath)};
  ASSIGN_OR_RETURN(
      const JailExit exit,
      RunInJail({runtime_.JailOptions({workspace}), {"true"}, absl::Seconds(30)},
                {.on_output = [](auto, auto) {}, .has_cancelled = [] { return false; }}));
  if (exit.exit_code != 0) return Internal("`true` exits with {} in a jail", exit.exit_code);
  return OkStatus();
}

Status CommandExecutor::Execute(const Caller& caller, Peer& peer) {
  if (!caller.via_agent && !caller.via_registry)
    RETURN_IF_ERROR(caller.Require(kExecutorRole, "executing a command"));
  v1::ExecuteRequest request;
  if (!peer.Read(request) || !request.has_command()) {
    return InvalidArgument("the first message must be a command");
  }
  ASSIGN_OR_RETURN(const v1::Command command, CompleteCommand(request.command(), max_timeout_));
  ASSIGN_OR_RETURN(const BlobCache cache, BlobCache::Open(root_.path(), caller));
  BlobTransfer blobs(cache, peer);

  std::vector<Bind> binds;
  std::shared_ptr<const SkillMount> skills;
  if (!command.skill_set_digest().empty()) {
    ASSIGN_OR_RETURN(skills, skill_mounts_.Prepare(command, caller, blobs));
    binds.push_back({skills->folder.path(), std::string(kSkillsPath)});
  }
  ASSIGN_OR_RETURN(const ScratchFolder scratch, ScratchFolder::Create(root_.path(), "command-"));
  std::vector<MountCopy> mounts;
  for (const v1::Mount& mount : command.mounts()) {
    ASSIGN_OR_RETURN(mounts.emplace_back(),
                     Annotate(CopyMount(mount, scratch.path(), blobs), mount.path()));
    binds.push_back(mounts.back().bind);
    RETURN_IF_ERROR(ProtectPaths(mount, mounts.back(), binds));
  }

  v1::Receipt receipt = BeginReceipt(caller, command, skills.get());
  ASSIGN_OR_RETURN(*receipt.mutable_outcome(),
                   RunCommand(command, runtime_.JailOptions(binds), peer));
  *receipt.mutable_end_time() = ToProto(absl::Now());
  RETURN_IF_ERROR(ReturnChanges(mounts, blobs, *receipt.mutable_outcome()));

  v1::ExecuteResponse response;
  *response.mutable_result()->mutable_outcome() = receipt.outcome();
  *response.mutable_result()->mutable_receipt() = SignReceipt(receipt, key_);
  peer.Write(response);
  return OkStatus();
}

}  // namespace deft::sandbox
