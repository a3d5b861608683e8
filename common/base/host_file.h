// Files on this machine, as opposed to the agent's own.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "common/base/status.h"

namespace deft {

namespace fs = std::filesystem;

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  // open(2), always with O_CLOEXEC.
  static StatusOr<Descriptor> Open(const fs::path& path, int flags, mode_t mode = 0);

  int get() const { return fd_; }
  // The caller must close it.
  int Release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

  Status WriteAll(std::string_view bytes) const;

  // Blocks until there are bytes, and returns up to 64 KiB of them. Empty at the end.
  StatusOr<std::string> ReadSome() const;

  // To the end. Errors call it `name`.
  //
  // RESOURCE_EXHAUSTED: there are more than `max_bytes`.
  StatusOr<std::string> ReadAll(const std::string& name, size_t max_bytes) const;

 private:
  int fd_ = -1;
};

struct Pipe {
  static StatusOr<Pipe> Create();

  Descriptor read;
  Descriptor write;
};

// Fails as Descriptor::ReadAll does.
StatusOr<std::string> ReadHostFile(const fs::path& path, size_t max_bytes);

// Creates or overwrites the file. `mode` applies only to a new one.
Status WriteHostFile(const fs::path& path, std::string_view bytes, mode_t mode = 0644);

// Replaces the file in one step, so that no reader, and no crash, finds it half written.
Status ReplaceHostFile(const fs::path& path, std::string_view bytes, mode_t mode = 0644);

// Creates `path` and any missing parents.
Status MakeHostFolder(const fs::path& path);

}  // namespace deft
