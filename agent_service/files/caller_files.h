// The agent's files, as their owner reaches them without a run. agent.proto gives the contracts.
// Every function here may block.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "agent_service/files/file_tree.h"
#include "agent_service/store/store.h"
#include "common/async/workers.h"
#include "deft/v1/agent.pb.h"

namespace deft::agent {

class CallerFiles {
 public:
  // The thread's ID may be empty.
  CallerFiles(ThreadKey thread, Store& store, Workers& disk);

  // Refuses what it can before any of the content has been read.
  Status CheckPut(const v1::PutFileHeader& header) const;

  StatusOr<v1::FileEntry> Put(const v1::PutFileHeader& header, std::string_view content) const;

  StatusOr<std::pair<v1::FileEntry, std::string>> Get(std::string_view path) const;

  StatusOr<v1::ListFilesResponse> List(const v1::ListFilesRequest& request) const;

 private:
  Status CheckThreadGiven(std::string_view path) const;
  StatusOr<v1::FileEntry> Stat(std::string_view path) const;

  ThreadKey thread_;
  Store& store_;
  FileTree files_;
};

}  // namespace deft::agent
