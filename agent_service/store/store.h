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
#include "deft/storage/v1/records.pb.h"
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

  // Whether it outlasts any one thread. Such a volume keeps its files' earlier versions.
  bool is_lasting() const { return thread.empty(); }

  std::string tenant;
  std::string user;
  std::string thread;
  std::string mount;  // Its path, such as "/workspace".
  std::string agent;  // Only for the agent scope.
};

// A compare-and-swap of one path. A regular file's blob must have been put first.
struct FileWrite {
  VolumeKey volume;
  v1::FileChange change;          // Its path is relative to the mount.
  uint64_t expected_version = 0;  // 0: the path must be absent.
};

// Whether a run failed over something that it was given, and would do so again.
inline bool IsRefusal(const v1::RunFinished& end) {
  const auto code = static_cast<StatusCode>(end.error_code());
  return code == StatusCode::kInvalidArgument || code == StatusCode::kNotFound ||
         code == StatusCode::kFailedPrecondition || code == StatusCode::kOutOfRange;
}

// Who a file's new version is credited to.
struct Author {
  std::string user;
  std::string run_id;
};

using RunOrder = storage::v1::RunOrder;

struct BegunRun {
  ThreadKey thread;
  std::string run_id;
  uint64_t first_sequence = 0;  // None of its events comes before this one.
  uint64_t last_sequence = 0;   // The thread's, at that moment.
  // Absent if the run is queued, or if its request ID had already begun it.
  std::optional<Lease> lease;
  bool is_queued = false;
  // The run that this one is to interrupt.
  std::string ahead;
};

struct RunPlace {
  ThreadKey thread;
  uint64_t start_sequence = 0;  // Of its RunStarted event.
};

// Finished runs of one thread that no consolidation has read.
struct UnreadRange {
  ThreadKey thread;
  v1::ThreadRange range;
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

  // Removes the thread and everything that is its own, but for blobs.
  //
  // NOT_FOUND: there is no such thread.
  // FAILED_PRECONDITION: it has a run in progress.
  virtual Status DeleteThread(const ThreadKey& key) = 0;

  // --- Runs ---

  // Creates the thread if need be, takes it, and appends the order's opening events as Append does.
  // If the thread is busy, queues the order as `if_busy` says. If the user has given the request ID
  // before, returns that run and writes nothing.
  //
  // FAILED_PRECONDITION: the thread is busy, and `if_busy` says to reject.
  // RESOURCE_EXHAUSTED: its queue is full.
  // INVALID_ARGUMENT: the request ID was given before, with another digest.
  virtual StatusOr<BegunRun> BeginRun(const ThreadKey& key, RunOrder& order,
                                      v1::IfBusy if_busy) = 0;

  // Begins a queued run and fills in `order`, if the run is next and the thread is free.
  virtual StatusOr<std::optional<Lease>> BeginQueuedRun(const ThreadKey& key,
                                                        const std::string& run_id,
                                                        RunOrder& order) = 0;

  // Returns whether the run was queued. Its request ID is forgotten with it.
  virtual StatusOr<bool> DropQueuedRun(const ThreadKey& key, const std::string& run_id) = 0;

  // Takes a paused thread, and appends `events`, which may be none.
  //
  // FAILED_PRECONDITION: it is not paused at that sequence number.
  virtual StatusOr<Lease> ResumeRun(const ThreadKey& key, uint64_t paused_sequence,
                                    std::vector<v1::Event>& events) = 0;

  // Numbers and appends `events`, and applies `writes` as WriteFiles does: all of it, or nothing.
  // RunPaused ends the lease, and RunFinished the run too.
  //
  // FAILED_PRECONDITION: the lease has lapsed.
  virtual Status Append(const Lease& lease, std::vector<v1::Event>& events,
                        const std::vector<FileWrite>& writes) = 0;

  // The user's run whose ID is `named.id`, or else the latest run of that thread.
  //
  // NOT_FOUND: there is neither.
  virtual StatusOr<RunPlace> FindRun(const ThreadKey& named) = 0;

  // DATA_LOSS: the thread has no such event. Numbers come from its record, never from callers.
  virtual StatusOr<v1::Event> GetEvent(const ThreadKey& key, uint64_t sequence) = 0;

  // The events after a sequence number, or as many as make about 1 MiB. Empty at the end.
  virtual StatusOr<std::vector<v1::Event>> ReadEvents(const ThreadKey& key, uint64_t after) = 0;

  // Takes every thread that has a run in progress away from its writer. A thread that has only
  // queued runs, and is not paused, is listed without a lease.
  virtual StatusOr<std::vector<BegunRun>> TakeOverRuns() = 0;

  // Up to `limit` threads in which `agent` has finished runs that are unread, from those after
  // `after` in order of tenant, user and ID. A completed run that recorded ConversationsRead marks
  // its ranges as read, and a refused one counts against them.
  virtual StatusOr<std::vector<UnreadRange>> ListUnread(std::string_view agent,
                                                        const ThreadKey& after, size_t limit) = 0;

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
  virtual StatusOr<uint64_t> WriteFiles(const std::vector<FileWrite>& writes,
                                        const Author& author) = 0;

  // Up to `limit` states of a regular file in a lasting volume, newest first, from `at_most` down.
  virtual StatusOr<std::vector<v1::FileVersion>> ListFileVersions(const VolumeKey& volume,
                                                                  std::string_view path,
                                                                  uint64_t at_most,
                                                                  size_t limit) = 0;

  // Forgets the states of `path`, and of whatever is below it. Returns whether there were any.
  virtual StatusOr<bool> PurgeFileVersions(const VolumeKey& volume, std::string_view path) = 0;

  // --- Trust ---

  // Records that an index at `seen` was verified, and returns the newest position ever recorded.
  virtual StatusOr<IndexPosition> RaiseIndexPosition(std::string_view tenant,
                                                     std::string_view namespace_name,
                                                     IndexPosition seen) = 0;
};

}  // namespace deft::agent
