// Every command of `deft`, with its options. main.cc gives their flags and help. Each returns the
// exit status, or an error for main to print.
#pragma once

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
StatusOr<int> Token(const Caller& caller, bool json);

struct SkillOptions {
  std::vector<std::string> paths;
  std::string namespace_name;
  std::string version;
  std::string reference;
  bool json = false;
};
StatusOr<int> ValidateSkills(const SkillOptions& options);
StatusOr<int> InspectSkills(const SkillOptions& options);
StatusOr<int> PublishSkills(const SkillOptions& options);
StatusOr<int> ListSkills(const SkillOptions& options);
StatusOr<int> ShowSkill(const SkillOptions& options);

struct RunOptions {
  std::string prompt;
  std::string agent;
  std::string thread;
  std::vector<std::string> files;
  bool json = false;
};
StatusOr<int> Run(const RunOptions& options);

struct ExecOptions {
  std::vector<std::string> argv;
  std::vector<std::string> skills;
  double timeout_seconds = 0;
  std::string receipt;
  bool json = false;
};
StatusOr<int> Exec(const ExecOptions& options);

struct FilesOptions {
  std::string thread;
  std::string path;
  std::string local;
  bool recursive = false;
  bool json = false;
};
StatusOr<int> GetFile(const FilesOptions& options);
StatusOr<int> PutFile(const FilesOptions& options);
StatusOr<int> ListFiles(const FilesOptions& options);

}  // namespace deft::cli
