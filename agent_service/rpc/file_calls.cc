// The calls that reach an agent's files without a run.
#include <utility>

#include "agent_service/rpc/agent_service.h"
#include "agent_service/runs/requests.h"
#include "common/files/chunks.h"

namespace deft::agent {

StatusOr<CallerFiles> AgentService::FilesOf(const Caller& caller, const std::string& thread_id,
                                            const std::string& agent) const {
  std::string name = agent;
  if (!thread_id.empty()) {
    ASSIGN_OR_RETURN(const ThreadKey key, ThreadOf(caller, thread_id));
    const StatusOr<v1::Thread> thread = services_.store.GetThread(key);
    if (!absl::IsNotFound(thread.status())) RETURN_IF_ERROR(thread.status());
    if (name.empty() && thread.ok()) name = thread->agent();
  }
  name = AgentNameOf(name);
  const StatusOr<const Agent*> found = runner_.Find(name);
  if (!agent.empty()) RETURN_IF_ERROR(found.status());
  // A user has files even where the configuration has no agent of that name.
  static const Layout kStandard = Layout::Create({}).value();
  return CallerFiles(caller, thread_id, name, found.ok() ? (*found)->layout : kStandard,
                     services_.store, services_.bulk);
}

AgentService::Unary* AgentService::GetAgent(Context* context, const v1::GetAgentRequest* request,
                                            v1::GetAgentResponse* response) {
  return ServeOn(services_.disk, context, [=, this](const Caller& /*caller*/) -> Status {
    const std::string name = AgentNameOf(request->agent());
    ASSIGN_OR_RETURN(const Agent* agent, runner_.Find(name));
    response->mutable_mounts()->Add(agent->layout.mounts().begin(), agent->layout.mounts().end());
    for (const std::string& path : config_.agents().at(name).memory()) {
      ASSIGN_OR_RETURN(*response->add_memory(), agent->layout.Resolve(path));
    }
    return OkStatus();
  });
}

grpc::ServerReadReactor<v1::PutFileRequest>* AgentService::PutFile(Context* context,
                                                                   v1::PutFileResponse* response) {
  using Call = ReadingCall<v1::PutFileRequest>;
  return dispatcher_.Serve<Call>(
      context, [=, this](const Caller& caller, Call& call) -> Task<Status> {
        v1::PutFileRequest request;
        if (!co_await call.Read(request) || !request.has_header())
          co_return InvalidArgument("the first message must be a header");
        const v1::PutFileHeader header = request.header();
        CO_ASSIGN_OR_RETURN(const CallerFiles files, co_await services_.disk.Run([&] {
          return FilesOf(caller, header.thread_id(), header.agent());
        }));
        CO_RETURN_IF_ERROR(co_await services_.disk.Run([&] { return files.CheckPut(header); }));

        CO_ASSIGN_OR_RETURN(const auto room,
                            dispatcher_.admission().TakeRoom(caller, header.size()));
        std::string content;
        content.reserve(header.size());
        while (content.size() <= header.size() && co_await call.Read(request)) {
          if (request.has_header()) co_return InvalidArgument("only data may follow the header");
          content += request.data();
        }
        co_return MoveInto(*response->mutable_file(),
                           co_await services_.bulk.Run([&] { return files.Put(header, content); }));
      });
}

AgentService::Stream<v1::GetFileResponse>* AgentService::GetFile(
    Context* context, const v1::GetFileRequest* request) {
  using Call = WritingCall<v1::GetFileResponse>;
  return dispatcher_.Serve<Call>(
      context, [=, this](const Caller& caller, Call& call) -> Task<Status> {
        CO_ASSIGN_OR_RETURN(const CallerFiles files, co_await services_.disk.Run([&] {
          return FilesOf(caller, request->thread_id(), request->agent());
        }));
        CO_ASSIGN_OR_RETURN(const v1::FileEntry file, co_await services_.disk.Run([&] {
          return files.Find(request->path(), request->version());
        }));
        CO_ASSIGN_OR_RETURN(const auto room, dispatcher_.admission().TakeRoom(caller, file.size()));
        CO_ASSIGN_OR_RETURN(const std::string content,
                            co_await services_.bulk.Run([&] { return files.Read(file); }));
        v1::GetFileResponse response;
        *response.mutable_file() = file;
        bool open = co_await call.Write(response);
        for (const std::string_view data : Chunks(content)) {
          response.set_data(data.data(), data.size());
          open = open && co_await call.Write(response);
        }
        co_return open ? OkStatus() : ClientGone();
      });
}

AgentService::Unary* AgentService::ListFiles(Context* context, const v1::ListFilesRequest* request,
                                             v1::ListFilesResponse* response) {
  return ServeOn(services_.bulk, context, [=, this](const Caller& caller) -> Status {
    ASSIGN_OR_RETURN(const CallerFiles files,
                     FilesOf(caller, request->thread_id(), request->agent()));
    return MoveInto(*response, files.List(*request));
  });
}

AgentService::Unary* AgentService::DeleteFile(Context* context,
                                              const v1::DeleteFileRequest* request,
                                              v1::DeleteFileResponse* /*response*/) {
  return ServeOn(services_.bulk, context, [=, this](const Caller& caller) -> Status {
    ASSIGN_OR_RETURN(const CallerFiles files,
                     FilesOf(caller, request->thread_id(), request->agent()));
    return files.Delete(request->path(), request->purge());
  });
}

AgentService::Unary* AgentService::ListFileVersions(Context* context,
                                                    const v1::ListFileVersionsRequest* request,
                                                    v1::ListFileVersionsResponse* response) {
  return ServeOn(services_.disk, context, [=, this](const Caller& caller) -> Status {
    ASSIGN_OR_RETURN(const CallerFiles files, FilesOf(caller, "", request->agent()));
    return MoveInto(*response, files.ListVersions(*request));
  });
}

AgentService::Unary* AgentService::RestoreFile(Context* context,
                                               const v1::RestoreFileRequest* request,
                                               v1::RestoreFileResponse* response) {
  return ServeOn(services_.bulk, context, [=, this](const Caller& caller) -> Status {
    ASSIGN_OR_RETURN(const CallerFiles files, FilesOf(caller, "", request->agent()));
    return MoveInto(*response->mutable_file(), files.Restore(request->path(), request->version()));
  });
}

}  // namespace deft::agent
