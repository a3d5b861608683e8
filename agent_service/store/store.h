#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/attest/index.h"
#include "common/base/status.h"
#include "common/crypto/digest.h"
#include "deft/v1/agent.pb.h"

namespace deft::agent {

// No part of any key here may hold a NUL.
struct ThreadKey {
  friend auto operator<=>(const ThreadKey&, const ThreadKey&) = default;

  std::string tenant;
  std::string user;
  std::string id;
};

// The right to append to a thread. It lapses when another writer takes the thread.
struct Lease {
  ThreadKey thread;
  uint64_t fence = 0;
};

// The files of one mount for one owner. The parts that a wider scope does not have are empty.
struct VolumeKey {
  friend auto operator<=>(const VolumeKey&, const VolumeKey&) = default;

  std::string tenant;
  std::string user;
  std::string thread;
  std::string mount;  // Its path, such as "/workspace".
};

// A compare-and-swap of one path. A regular file's blob must have been put first.
struct FileWrite {
  VolumeKey volume;
  v1::FileChange change;          // Its path is relative to the mount.
  uint64_t expected_version = 0;  // 0: the path must be absent.
};

struct RunRequestId {
  std::string id;
  Digest request_digest;
};

struct BegunRun {
  ThreadKey thread;
  std::string run_id;
  uint64_t first_sequence = 0;
  // Absent if the request ID had already begun this run.
  std::optional<Lease> lease;
};

// Everything that the agent service must not lose. Thread-safe. Every call may block, so a Task
// makes it through Workers::Run. A write is atomic, and durable once OK is returned.
class Store {
 public:
  virtual ~Store() = default;

  // --- Threads ---

  // NOT_FOUND: there is no such thread.
  virtual StatusOr<v1::Thread> GetThread(const ThreadKey& key) = 0;

  // Up to `limit` of one user's threads whose IDs sort after `after.id`.
  virtual StatusOr<std::vector<v1::Thread>> ListThreads(const ThreadKey& after, size_t limit) = 0;

  // Does nothing if the thread exists.
  virtual Status CreateThread(const ThreadKey& key) = 0;

  // Creates the thread if need be, takes it, and appends `events` as Append does. The first of them
  // is RunStarted. If the user has given `request` before, returns that run and writes nothing.
  //
  // FAILED_PRECONDITION: the thread has a run in progress.
  // INVALID_ARGUMENT: the request ID was given before, with another digest.
  virtual StatusOr<BegunRun> BeginRun(const ThreadKey& key,
                                      const std::optional<RunRequestId>& request,
                                      std::vector<v1::Event>& events) = 0;

  // Numbers and appends `events`, and applies `writes` as WriteFiles does: all of it, or nothing.
  // RunFinished ends the run and the lease.
  //
  // FAILED_PRECONDITION: the lease has lapsed.
  virtual Status Append(const Lease& lease, std::vector<v1::Event>& events,
                        const std::vector<FileWrite>& writes) = 0;

  // The events after a sequence number, or as many as make about 1 MiB. Empty at the end.
  virtual StatusOr<std::vector<v1::Event>> ReadEvents(const ThreadKey& key, uint64_t after) = 0;

  // Takes every thread that has a run in progress away from its writer.
  virtual StatusOr<std::vector<BegunRun>> TakeOverRuns() = 0;

  // --- Files ---

  // A blob becomes durable with the next write, at the latest.
  virtual Status PutBlob(std::string_view tenant, const Digest& digest,
                         std::string_view content) = 0;

  // DATA_LOSS: the tenant has no such blob. Digests come from stored entries, never from callers.
  virtual StatusOr<std::string> GetBlob(std::string_view tenant, const Digest& digest) = 0;

  virtual StatusOr<std::optional<v1::FileEntry>> StatFile(const VolumeKey& volume,
                                                          std::string_view path) = 0;

  // What is in `folder` ("" for the top) at one moment, sorted by path.
  virtual StatusOr<std::vector<v1::FileEntry>> ListFiles(const VolumeKey& volume,
                                                         std::string_view folder,
                                                         bool recursive) = 0;

  // Applies all of `writes` or none, and returns the version that the last one's file now has.
  //
  // ABORTED: a path is not at its expected version, or the result would leave an entry without its
  //   folder. Two writers may both create the same folder, or both delete the same path.
  // RESOURCE_EXHAUSTED: a volume would be over the limits for a mount.
  virtual StatusOr<uint64_t> WriteFiles(const std::vector<FileWrite>& writes) = 0;

  // --- Trust ---

  // Records that an index at `seen` was verified, and returns the newest position ever recorded.
  virtual StatusOr<IndexPosition> RaiseIndexPosition(std::string_view tenant,
                                                     std::string_view namespace_name,
                                                     IndexPosition seen) = 0;
};

}  // namespace deft::agent
