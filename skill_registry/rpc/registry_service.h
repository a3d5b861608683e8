#pragma once

#include "common/auth/token.h"
#include "deft/v1/registry.grpc.pb.h"
#include "skill_registry/registry.h"

namespace deft::registry {

// Each call is a short piece of disk work, so it simply blocks one of gRPC's threads.
class RegistryService final : public v1::RegistryService::Service {
 public:
  RegistryService(Registry& registry, const TokenVerifier& tokens)
      : registry_(registry), tokens_(tokens) {}

  grpc::Status PublishSkill(grpc::ServerContext* context,
                            grpc::ServerReader<v1::PublishSkillRequest>* reader,
                            v1::PublishSkillResponse* response) override;
  grpc::Status GetSkill(grpc::ServerContext* context, const v1::GetSkillRequest* request,
                        v1::GetSkillResponse* response) override;
  grpc::Status ListSkills(grpc::ServerContext* context, const v1::ListSkillsRequest* request,
                          v1::ListSkillsResponse* response) override;
  grpc::Status ResolveSkill(grpc::ServerContext* context, const v1::ResolveSkillRequest* request,
                            v1::ResolveSkillResponse* response) override;
  grpc::Status FetchSkill(grpc::ServerContext* context, const v1::FetchSkillRequest* request,
                          grpc::ServerWriter<v1::FetchSkillResponse>* writer) override;
  grpc::Status GetIndex(grpc::ServerContext* context, const v1::GetIndexRequest* request,
                        v1::GetIndexResponse* response) override;

 private:
  Registry& registry_;
  const TokenVerifier& tokens_;
};

}  // namespace deft::registry
