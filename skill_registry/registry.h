#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <absl/time/time.h>

#include "common/auth/caller.h"
#include "common/base/status.h"
#include "common/crypto/keys.h"
#include "common/skill/bundle.h"
#include "common/skill/version.h"
#include "deft/v1/registry.pb.h"
#include "skill_registry/release/index_signer.h"
#include "skill_registry/store/skill_store.h"

namespace deft::registry {

// Leave to upload one skill, given before any of its files is read.
class PublishTicket {
 public:
  static StatusOr<PublishTicket> Issue(const Caller& caller, const v1::PublishHeader& header);

 private:
  friend class Registry;

  PublishTicket(NamespaceId id, std::string publisher, Digest digest,
                std::optional<Version> version);

  NamespaceId id_;
  std::string publisher_;
  Digest digest_;
  std::optional<Version> version_;
};

// What the registry does, apart from gRPC. registry.proto gives the contracts. Thread-safe.
class Registry {
 public:
  Registry(std::unique_ptr<SkillStore> store, const SigningKey& key, absl::Duration index_lifetime);

  StatusOr<v1::PublishSkillResponse> Publish(const PublishTicket& ticket,
                                             const SkillBundle& bundle);

  StatusOr<v1::Skill> Get(const Caller& caller, const v1::GetSkillRequest& request) const;

  StatusOr<v1::ListSkillsResponse> List(const Caller& caller,
                                        const v1::ListSkillsRequest& request) const;

  StatusOr<v1::SkillVersion> Resolve(const Caller& caller,
                                     const v1::ResolveSkillRequest& request) const;

  // `send` returns false once the client has gone.
  Status Fetch(const Caller& caller, const v1::FetchSkillRequest& request,
               const std::function<bool(const v1::FetchSkillResponse&)>& send) const;

  StatusOr<v1::GetIndexResponse> GetIndex(const Caller& caller, const v1::GetIndexRequest& request);

 private:
  // Completes `version`, whose number has been chosen, with its signed release.
  void Release(const NamespaceId& id, v1::SkillVersion& version) const;

  std::unique_ptr<SkillStore> store_;
  SigningKey key_;
  IndexSigner indexes_;
};

}  // namespace deft::registry
