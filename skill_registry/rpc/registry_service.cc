#include "skill_registry/rpc/registry_service.h"

#include <utility>

#include "common/rpc/authenticate.h"

namespace deft::registry {

grpc::Status RegistryService::PublishSkill(grpc::ServerContext* context,
                                           grpc::ServerReader<v1::PublishSkillRequest>* reader,
                                           v1::PublishSkillResponse* response) {
  return HandleCall(*context, tokens_, [&](const Caller& caller) -> Status {
    v1::PublishSkillRequest request;
    if (!reader->Read(&request) || !request.has_header()) {
      return InvalidArgument("the first message must be a header");
    }
    ASSIGN_OR_RETURN(const PublishTicket ticket, PublishTicket::Issue(caller, request.header()));
    BundleReceiver receiver;
    while (reader->Read(&request)) {
      if (!request.has_chunk()) return InvalidArgument("only chunks may follow the header");
      RETURN_IF_ERROR(receiver.Add(request.chunk()));
    }
    ASSIGN_OR_RETURN(const SkillBundle bundle, std::move(receiver).Finish());
    return MoveInto(*response, registry_.Publish(ticket, bundle));
  });
}

grpc::Status RegistryService::GetSkill(grpc::ServerContext* context,
                                       const v1::GetSkillRequest* request,
                                       v1::GetSkillResponse* response) {
  return HandleCall(*context, tokens_, [&](const Caller& caller) {
    return MoveInto(*response->mutable_skill(), registry_.Get(caller, *request));
  });
}

grpc::Status RegistryService::ListSkills(grpc::ServerContext* context,
                                         const v1::ListSkillsRequest* request,
                                         v1::ListSkillsResponse* response) {
  return HandleCall(*context, tokens_, [&](const Caller& caller) {
    return MoveInto(*response, registry_.List(caller, *request));
  });
}

grpc::Status RegistryService::ResolveSkill(grpc::ServerContext* context,
                                           const v1::ResolveSkillRequest* request,
                                           v1::ResolveSkillResponse* response) {
  return HandleCall(*context, tokens_, [&](const Caller& caller) {
    return MoveInto(*response->mutable_skill_version(), registry_.Resolve(caller, *request));
  });
}

grpc::Status RegistryService::FetchSkill(grpc::ServerContext* context,
                                         const v1::FetchSkillRequest* request,
                                         grpc::ServerWriter<v1::FetchSkillResponse>* writer) {
  return HandleCall(*context, tokens_, [&](const Caller& caller) {
    return registry_.Fetch(caller, *request, [&](const auto& part) { return writer->Write(part); });
  });
}

grpc::Status RegistryService::GetIndex(grpc::ServerContext* context,
                                       const v1::GetIndexRequest* request,
                                       v1::GetIndexResponse* response) {
  return HandleCall(*context, tokens_, [&](const Caller& caller) {
    return MoveInto(*response, registry_.GetIndex(caller, *request));
  });
}

}  // namespace deft::registry
