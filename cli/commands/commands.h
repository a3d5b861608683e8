// Every command of `deft` but those in registry/ and record/, with its options. main.cc and
// agent_command_line.cc give their flags and help. Each returns the exit status, or an error for
// main to print.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/auth/caller.h"
#include "common/base/status.h"

namespace deft::cli {

struct DevOptions {
  std::string config;
  bool free_ports = false;
};
StatusOr<int> Dev(const DevOptions& options);

struct TokenOptions {
  Caller caller;
  bool json = false;
};
StatusOr<int> Token(const TokenOptions& options);

struct SkillOptions {
  std::vector<std::string> paths;
  std::string description;
  bool json = false;
};
StatusOr<int> ValidateSkills(const SkillOptions& options);
StatusOr<int> InspectSkills(const SkillOptions& options);
StatusOr<int> NewSkill(const SkillOptions& options);

struct RunOptions {
  std::string prompt;
  std::string agent;
  std::string thread;
  std::vector<std::string> files;
  std::vector<std::string> deletions;
  std::vector<std::string> skills;
  bool reload_skills = false;
  std::string tools;
  std::string if_busy;
  uint32_t max_steps = 0;
  uint32_t max_tokens = 0;
  double max_seconds = 0;
  bool detach = false;
  bool json = false;
};
StatusOr<int> Run(const RunOptions& options);
StatusOr<int> Chat(const RunOptions& options);

struct AgentAdminOptions {
  std::string user;
  std::string from;
  std::string to;
  bool json = false;
};
StatusOr<int> DeleteUser(const AgentAdminOptions& options);
StatusOr<int> MoveStore(const AgentAdminOptions& options);

struct ThreadOptions {
  std::string thread;
  std::string run;
  uint64_t after = 0;
  std::vector<std::string> approve;
  std::vector<std::string> edit;
  std::vector<std::string> reject;
  std::vector<std::string> respond;
  bool json = false;
};
StatusOr<int> ListThreads(const ThreadOptions& options);
StatusOr<int> ShowThread(const ThreadOptions& options);
StatusOr<int> WatchThread(const ThreadOptions& options);
StatusOr<int> ListThreadSkills(const ThreadOptions& options);
StatusOr<int> ResumeThread(const ThreadOptions& options);
StatusOr<int> CancelThread(const ThreadOptions& options);
StatusOr<int> DeleteThread(const ThreadOptions& options);

struct ExecOptions {
  std::vector<std::string> argv;
  std::vector<std::string> skills;
  double timeout_seconds = 0;
  bool is_script = false;
  std::string runtime;
  std::vector<std::string> limits;
  std::string receipt;
  bool json = false;
};
StatusOr<int> Exec(const ExecOptions& options);

struct DoctorOptions {
  std::string config;
  bool skip_host = false;
  std::string proc_sys = "/proc/sys";
  bool json = false;
};
StatusOr<int> Doctor(const DoctorOptions& options);

struct FilesOptions {
  std::string thread;
  std::string path;
  std::string local;
  std::string agent;
  uint64_t version = 0;
  bool recursive = false;
  bool purge = false;
  bool json = false;
};
StatusOr<int> GetFile(const FilesOptions& options);
StatusOr<int> PutFile(const FilesOptions& options);
StatusOr<int> ListFiles(const FilesOptions& options);
StatusOr<int> DeleteFile(const FilesOptions& options);
StatusOr<int> ListMemory(const FilesOptions& options);
StatusOr<int> ShowMemory(const FilesOptions& options);
StatusOr<int> EditMemory(const FilesOptions& options);
StatusOr<int> ListMemoryVersions(const FilesOptions& options);
StatusOr<int> RestoreMemory(const FilesOptions& options);
StatusOr<int> DeleteMemory(const FilesOptions& options);
StatusOr<int> ConsolidateMemory(const FilesOptions& options);

}  // namespace deft::cli
