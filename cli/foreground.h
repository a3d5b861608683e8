#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "common/base/process.h"

namespace deft::cli {

// Runs a program with the user's terminal and environment, and returns whether it succeeded. Its
// standard output goes to `output`. `name` is what an error calls it.
inline StatusOr<bool> RunInForeground(const std::vector<std::string>& argv, int output,
                                      const std::string& name) {
  ASSIGN_OR_RETURN(const pid_t child,
                   SpawnProcess({.argv = argv,
                                 .descriptors = {STDIN_FILENO, output, STDERR_FILENO},
                                 .inherit_environment = true,
                                 .shares_terminal = true}));
  int status = 0;
  if (waitpid(child, &status, 0) < 0) return ErrnoStatus("cannot wait for " + name);
  return status == 0;
}

}  // namespace deft::cli
