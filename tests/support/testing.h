// What the unit tests share.
#pragma once

#include <string>
#include <string_view>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/base/scratch.h"
#include "common/base/status.h"

namespace deft {

inline Status StatusOf(const Status& status) { return status; }

template <typename T>
Status StatusOf(const StatusOr<T>& value) {
  return value.status();
}

MATCHER(IsOk, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).ok();
}

MATCHER_P2(FailsWith, code, cause, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).code() == code && MessageOf(StatusOf(arg)).find(cause) != std::string::npos;
}

class TemporaryFolder {
 public:
  const fs::path& path() const { return folder_.path(); }

  // Creates the file and its folders, and returns its full path.
  fs::path Write(const fs::path& relative, std::string_view content) const {
    fs::path file = path() / relative;
    fs::create_directories(file.parent_path());
    CHECK(WriteHostFile(file, content).ok());
    return file;
  }

 private:
  ScratchFolder folder_ = ScratchFolder::Create().value();
};

}  // namespace deft
