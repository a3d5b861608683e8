// What the unit tests share.
#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/base/host_file.h"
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
  TemporaryFolder() {
    std::string name = fs::temp_directory_path() / "deft-test-XXXXXX";
    CHECK(mkdtemp(name.data()) != nullptr);
    path_ = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { fs::remove_all(path_); }

  const fs::path& path() const { return path_; }

  // Creates the file and its folders, and returns its full path.
  fs::path Write(const fs::path& relative, std::string_view content) const {
    fs::path file = path_ / relative;
    fs::create_directories(file.parent_path());
    CHECK(WriteHostFile(file, content).ok());
    return file;
  }

 private:
  fs::path path_;
};

}  // namespace deft
