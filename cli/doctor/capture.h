#pragma once

#include <fcntl.h>
#include <sys/wait.h>

#include <string>
#include <vector>

#include "common/base/limits.h"
#include "common/base/process.h"
#include "common/base/scratch.h"
#include "common/base/text.h"

namespace deft::cli {

struct Captured {
  bool succeeded = false;
  std::string out;
  std::string err;
};

// Runs a program to its end, with this process's environment.
inline StatusOr<Captured> Capture(const std::vector<std::string>& argv) {
  ASSIGN_OR_RETURN(const ScratchFolder scratch, ScratchFolder::Create());
  const fs::path out = scratch.path() / "out";
  const fs::path err = scratch.path() / "err";
  ASSIGN_OR_RETURN(const Descriptor out_file, Descriptor::Open(out, O_WRONLY | O_CREAT, 0600));
  ASSIGN_OR_RETURN(const Descriptor err_file, Descriptor::Open(err, O_WRONLY | O_CREAT, 0600));
  ASSIGN_OR_RETURN(const pid_t child,
                   SpawnProcess({.argv = argv,
                                 .descriptors = {-1, out_file.get(), err_file.get()},
                                 .inherit_environment = true,
                                 .shares_terminal = true}));
  int status = 0;
  if (waitpid(child, &status, 0) < 0) return ErrnoStatus("cannot wait for " + argv.front());
  Captured captured{.succeeded = status == 0};
  ASSIGN_OR_RETURN(captured.out, ReadHostFile(out, kMiB));
  ASSIGN_OR_RETURN(captured.err, ReadHostFile(err, kMiB));
  return captured;
}

}  // namespace deft::cli
