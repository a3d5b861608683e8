#pragma once

#include <memory>

#include <absl/time/time.h>

#include "common/auth/caller.h"
#include "common/base/status.h"
#include "common/crypto/keys.h"
#include "deft/v1/config.pb.h"
#include "sandbox_service/cache/scratch.h"
#include "sandbox_service/jail/policy.h"
#include "sandbox_service/mounts/skill_mounts.h"
#include "sandbox_service/peer.h"

namespace deft::sandbox {

// What the sandbox does, apart from gRPC. sandbox.proto gives the contract. Thread-safe.
class CommandExecutor {
 public:
  // Runs a command in a real jail before it returns, so that missing isolation stops the service.
  static StatusOr<std::unique_ptr<CommandExecutor>> Create(const v1::SandboxConfig& config,
                                                           SigningKey key, Trust trust);

  // Serves one Execute call, from its first message to its last.
  Status Execute(const Caller& caller, Peer& peer);

 private:
  CommandExecutor(ScratchFolder root, Runtime runtime, const v1::SandboxConfig& config,
                  SigningKey key, Trust trust);

  Status ProbeJail() const;

  const ScratchFolder root_;
  const Runtime runtime_;
  const SigningKey key_;
  const absl::Duration max_timeout_;
  SkillMounts skill_mounts_;
};

}  // namespace deft::sandbox
