#include "sandbox_service/rpc/sandbox_service.h"

#include "common/rpc/authenticate.h"

namespace deft::sandbox {
namespace {

class StreamPeer final : public Peer {
 public:
  StreamPeer(const grpc::ServerContext& context, SandboxService::Stream& stream)
      : context_(context), stream_(stream) {}

  bool Read(v1::ExecuteRequest& request) override { return stream_.Read(&request); }
  bool Write(const v1::ExecuteResponse& response) override { return stream_.Write(response); }
  bool HasCancelled() const override { return context_.IsCancelled(); }

 private:
  const grpc::ServerContext& context_;
  SandboxService::Stream& stream_;
};

}  // namespace

grpc::Status SandboxService::Execute(grpc::ServerContext* context, Stream* stream) {
  return HandleCall(*context, tokens_, [&](const Caller& caller) {
    StreamPeer peer(*context, *stream);
    return executor_.Execute(caller, peer);
  });
}

grpc::Status SandboxService::DescribeSandbox(grpc::ServerContext* context,
                                             const v1::DescribeSandboxRequest* /*request*/,
                                             v1::DescribeSandboxResponse* response) {
  return HandleCall(*context, tokens_, [&](const Caller& caller) {
    return MoveInto(*response, executor_.Describe(caller));
  });
}

}  // namespace deft::sandbox
