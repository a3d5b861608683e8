#pragma once

#include "agent_service/loop/runner.h"
#include "agent_service/rpc/server_call.h"
#include "deft/v1/agent.grpc.pb.h"

namespace deft::agent {

// No call holds a thread while it waits.
class AgentService final : public v1::AgentService::CallbackService {
 public:
  using Context = grpc::CallbackServerContext;

  AgentService(const RunServices& services, Runner& runner, const Dispatcher& dispatcher)
      : services_(services), runner_(runner), dispatcher_(dispatcher) {}

  grpc::ServerWriteReactor<v1::RunResponse>* Run(Context* context,
                                                 const v1::RunRequest* request) override;
  grpc::ServerWriteReactor<v1::WatchThreadResponse>* WatchThread(
      Context* context, const v1::WatchThreadRequest* request) override;
  grpc::ServerUnaryReactor* CancelRun(Context* context, const v1::CancelRunRequest* request,
                                      v1::CancelRunResponse* response) override;
  grpc::ServerUnaryReactor* GetThread(Context* context, const v1::GetThreadRequest* request,
                                      v1::GetThreadResponse* response) override;
  grpc::ServerUnaryReactor* ListThreads(Context* context, const v1::ListThreadsRequest* request,
                                        v1::ListThreadsResponse* response) override;
  grpc::ServerReadReactor<v1::PutFileRequest>* PutFile(Context* context,
                                                       v1::PutFileResponse* response) override;
  grpc::ServerWriteReactor<v1::GetFileResponse>* GetFile(
      Context* context, const v1::GetFileRequest* request) override;
  grpc::ServerUnaryReactor* ListFiles(Context* context, const v1::ListFilesRequest* request,
                                      v1::ListFilesResponse* response) override;

 private:
  // Serves a unary call whose handler blocks on the store.
  UnaryCall* ServeFromStore(Context* context, std::function<Status(const Caller&)> handler) const;

  RunServices services_;
  Runner& runner_;
  Dispatcher dispatcher_;
};

}  // namespace deft::agent
