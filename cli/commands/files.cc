#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands/agent_client.h"
#include "cli/commands/commands.h"
#include "cli/terminal.h"
#include "common/base/text.h"
#include "common/files/chunks.h"
#include "common/files/path.h"
#include "common/files/tree.h"

namespace deft::cli {

StatusOr<v1::FileEntry> UploadFile(const AgentClient& agent, const std::string& thread,
                                   const std::string& local, const std::string& path) {
  const bool is_stdin = local == "-";
  const bool is_folder = path.empty() || path.ends_with('/') || path.rfind('/') == 0;
  if (is_stdin && is_folder) return InvalidArgument("standard input needs a file's path to go to");
  ASSIGN_OR_RETURN(const std::string content,
                   ReadHostFile(is_stdin ? "/dev/stdin" : local, kMaxFileBytes));
  struct stat info{};

  v1::PutFileRequest request;
  v1::PutFileHeader& header = *request.mutable_header();
  header.set_thread_id(thread);
  header.set_path(is_folder ? JoinPath(path, NameOf(local)) : path);
  header.set_size(content.size());
  header.set_executable(!is_stdin && stat(local.c_str(), &info) == 0 &&
                        (info.st_mode & S_IXUSR) != 0);

  const auto context = agent.NewContext();
  v1::PutFileResponse response;
  const auto stream = agent.stub().PutFile(context.get(), &response);
  bool open = stream->Write(request);
  for (const std::string_view data : Chunks(content)) {
    request.set_data(data.data(), data.size());
    open = open && stream->Write(request);
  }
  stream->WritesDone();
  RETURN_IF_ERROR(agent.Check(stream->Finish()));
  return response.file();
}

StatusOr<int> PutFile(const FilesOptions& options) {
  ASSIGN_OR_RETURN(const AgentClient agent, ConnectToAgent());
  ASSIGN_OR_RETURN(const v1::FileEntry file,
                   UploadFile(agent, options.thread, options.local, options.path));
  if (options.json) {
    PrintJson(file);
  } else {
    PrintLine(fmt::format("{} {} {}", file.path(), Plural(file.size(), "byte"), file.digest()));
  }
  return kSuccess;
}

StatusOr<int> GetFile(const FilesOptions& options) {
  ASSIGN_OR_RETURN(const AgentClient agent, ConnectToAgent());
  v1::GetFileRequest request;
  request.set_thread_id(options.thread);
  request.set_path(options.path);
  const auto context = agent.NewContext();
  const auto stream = agent.stub().GetFile(context.get(), request);
  v1::FileEntry file;
  std::string content;
  for (v1::GetFileResponse response; stream->Read(&response);) {
    if (response.has_file()) file = response.file();
    content += response.data();
  }
  RETURN_IF_ERROR(agent.Check(stream->Finish()));
  if (Digest::Of(content).text() != file.digest())
    return DataLoss("{} does not match its digest", file.path());

  if (options.local.empty() || options.local == "-") {
    WriteRaw(STDOUT_FILENO, content);
    return kSuccess;
  }
  // Named as the user asked for it: where a link led is the agent's choice, not theirs.
  const fs::path local = options.local;
  RETURN_IF_ERROR(WriteHostFile(fs::is_directory(local) ? local / NameOf(options.path) : local,
                                content, file.executable() ? 0777 : 0666));
  return kSuccess;
}

StatusOr<int> ListFiles(const FilesOptions& options) {
  ASSIGN_OR_RETURN(const AgentClient agent, ConnectToAgent());
  v1::ListFilesRequest request;
  request.set_thread_id(options.thread);
  request.set_path(options.path);
  request.set_recursive(options.recursive);
  request.set_page_size(1000);
  std::vector<std::vector<std::string>> rows;
  do {
    ASSIGN_OR_RETURN(const auto page, agent.Call(&AgentClient::Stub::ListFiles, request));
    for (const v1::FileEntry& file : page.files()) {
      if (options.json) {
        PrintJson(file);
      } else if (IsRegular(file)) {
        rows.push_back({std::to_string(file.size()), file.executable() ? "x" : "-", file.path()});
      } else {
        rows.push_back({"", "", file.path() + (IsLink(file) ? " -> " + file.link_target() : "/")});
      }
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  PrintTable(rows);
  return kSuccess;
}

}  // namespace deft::cli
