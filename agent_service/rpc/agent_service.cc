#include "agent_service/rpc/agent_service.h"

#include <utility>

#include "agent_service/files/caller_files.h"
#include "common/files/chunks.h"
#include "common/rpc/paging.h"

namespace deft::agent {
namespace {

// A file RPC needs no thread.
StatusOr<CallerFiles> FilesOf(const Caller& caller, const std::string& thread_id,
                              const RunServices& services) {
  ThreadKey thread{caller.tenant, caller.user};
  if (!thread_id.empty()) RETURN_IF_ERROR(MoveInto(thread, ThreadOf(caller, thread_id)));
  return CallerFiles(std::move(thread), services.store, services.disk);
}

}  // namespace

UnaryCall* AgentService::ServeFromStore(Context* context,
                                        std::function<Status(const Caller&)> handler) const {
  return dispatcher_.Serve<UnaryCall>(
      context, [this, handler = std::move(handler)](const Caller& caller, UnaryCall&) {
        return services_.disk.Run([&] { return handler(caller); });
      });
}

grpc::ServerWriteReactor<v1::RunResponse>* AgentService::Run(Context* context,
                                                             const v1::RunRequest* request) {
  using Call = WritingCall<v1::RunResponse>;
  return dispatcher_.Serve<Call>(
      context, [=, this](const Caller& caller, Call& call) -> Task<Status> {
        CO_ASSIGN_OR_RETURN(Watch watch, co_await runner_.Start(caller, *request));
        Status outcome;
        const WatchSink send = [&, thread_id = watch.thread.id](v1::WatchThreadResponse update) {
          if (const v1::RunFinished& end = update.event().run_finished(); end.error_code() != 0) {
            outcome = {static_cast<StatusCode>(end.error_code()), end.error_message()};
          }
          v1::RunResponse response;
          response.set_thread_id(thread_id);
          if (update.has_event()) response.mutable_event()->Swap(update.mutable_event());
          if (update.has_delta()) response.mutable_delta()->Swap(update.mutable_delta());
          return call.Write(std::move(response));
        };
        CO_RETURN_IF_ERROR(co_await Follow(services_, std::move(watch), send, call.stop()));
        co_return outcome;
      });
}

grpc::ServerWriteReactor<v1::WatchThreadResponse>* AgentService::WatchThread(
    Context* context, const v1::WatchThreadRequest* request) {
  using Call = WritingCall<v1::WatchThreadResponse>;
  return dispatcher_.Serve<Call>(
      context, [=, this](const Caller& caller, Call& call) -> Task<Status> {
        CO_ASSIGN_OR_RETURN(const ThreadKey thread, ThreadOf(caller, request->thread_id()));
        CO_ASSIGN_OR_RETURN(
            Watch watch, co_await agent::WatchThread(services_, thread, request->after_sequence()));
        const WatchSink send = [&](v1::WatchThreadResponse update) {
          return call.Write(std::move(update));
        };
        co_return co_await Follow(services_, std::move(watch), send, call.stop());
      });
}

grpc::ServerUnaryReactor* AgentService::CancelRun(Context* context,
                                                  const v1::CancelRunRequest* request,
                                                  v1::CancelRunResponse* response) {
  return ServeFromStore(context, [=, this](const Caller& caller) -> Status {
    ASSIGN_OR_RETURN(const ThreadKey thread, ThreadOf(caller, request->thread_id()));
    ASSIGN_OR_RETURN(const bool cancelled, runner_.Cancel(thread, request->run_id()));
    response->set_cancelled(cancelled);
    return OkStatus();
  });
}

grpc::ServerUnaryReactor* AgentService::GetThread(Context* context,
                                                  const v1::GetThreadRequest* request,
                                                  v1::GetThreadResponse* response) {
  return ServeFromStore(context, [=, this](const Caller& caller) -> Status {
    ASSIGN_OR_RETURN(const ThreadKey thread, ThreadOf(caller, request->thread_id()));
    return MoveInto(*response->mutable_thread(), services_.store.GetThread(thread));
  });
}

grpc::ServerUnaryReactor* AgentService::ListThreads(Context* context,
                                                    const v1::ListThreadsRequest* request,
                                                    v1::ListThreadsResponse* response) {
  return ServeFromStore(context, [=, this](const Caller& caller) -> Status {
    ASSIGN_OR_RETURN(const auto page,
                     PageRequest::Parse(request->page_size(), request->page_token()));
    ASSIGN_OR_RETURN(
        std::vector<v1::Thread> threads,
        services_.store.ListThreads({caller.tenant, caller.user, page.after}, page.limit()));
    response->set_next_page_token(page.Cut(threads, &v1::Thread::id));
    response->mutable_threads()->Add(threads.begin(), threads.end());
    return OkStatus();
  });
}

grpc::ServerReadReactor<v1::PutFileRequest>* AgentService::PutFile(Context* context,
                                                                   v1::PutFileResponse* response) {
  using Call = ReadingCall<v1::PutFileRequest>;
  return dispatcher_.Serve<Call>(
      context, [=, this](const Caller& caller, Call& call) -> Task<Status> {
        v1::PutFileRequest request;
        if (!co_await call.Read(request) || !request.has_header()) {
          co_return InvalidArgument("the first message must be a header");
        }
        const v1::PutFileHeader header = request.header();
        CO_ASSIGN_OR_RETURN(const CallerFiles files,
                            FilesOf(caller, header.thread_id(), services_));
        CO_RETURN_IF_ERROR(co_await services_.disk.Run([&] { return files.CheckPut(header); }));

        std::string content;
        while (content.size() <= header.size() && co_await call.Read(request)) {
          if (request.has_header()) co_return InvalidArgument("only data may follow the header");
          content += request.data();
        }
        co_return MoveInto(*response->mutable_file(),
                           co_await services_.bulk.Run([&] { return files.Put(header, content); }));
      });
}

grpc::ServerWriteReactor<v1::GetFileResponse>* AgentService::GetFile(
    Context* context, const v1::GetFileRequest* request) {
  using Call = WritingCall<v1::GetFileResponse>;
  return dispatcher_.Serve<Call>(
      context, [=, this](const Caller& caller, Call& call) -> Task<Status> {
        CO_ASSIGN_OR_RETURN(const CallerFiles files,
                            FilesOf(caller, request->thread_id(), services_));
        CO_ASSIGN_OR_RETURN(const auto file, co_await services_.bulk.Run(
                                                 [&] { return files.Get(request->path()); }));
        v1::GetFileResponse response;
        *response.mutable_file() = file.first;
        bool open = co_await call.Write(response);
        for (const std::string_view data : Chunks(file.second)) {
          response.set_data(data.data(), data.size());
          open = open && co_await call.Write(response);
        }
        co_return open ? OkStatus() : Cancelled("the client went away");
      });
}

grpc::ServerUnaryReactor* AgentService::ListFiles(Context* context,
                                                  const v1::ListFilesRequest* request,
                                                  v1::ListFilesResponse* response) {
  return ServeFromStore(context, [=, this](const Caller& caller) -> Status {
    ASSIGN_OR_RETURN(const CallerFiles files, FilesOf(caller, request->thread_id(), services_));
    return MoveInto(*response, files.List(*request));
  });
}

}  // namespace deft::agent
