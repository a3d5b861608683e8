#pragma once

#include <deque>
#include <vector>

#include "common/async/workers.h"
#include "common/base/mutex.h"
#include "common/storage/database.h"

namespace deft {

// Commits for Tasks. The changes that come during one sync all go in the next write, and no thread
// sleeps or wakes for any one of them. Thread-safe.
class GroupCommitter {
 public:
  // `disk` makes the commits that go alone.
  GroupCommitter(Database& database, Workers& disk) : database_(database), disk_(disk) {}

  // As Database::Commit. `change` holds up the others, so it must be brief. It may be called twice,
  // and then only the second call counts.
  Task<Status> Commit(const Database::Change& change);

  // For a change that may take long.
  Task<Status> CommitAlone(const Database::Change& change);

 private:
  struct Waiter;

  void Enlist(Waiter& waiter);
  std::vector<Waiter*> TakeGroup();
  void CommitGroups();

  Database& database_;
  Workers& disk_;
  Mutex mutex_;
  std::deque<Waiter*> waiting_ ABSL_GUARDED_BY(mutex_);
  bool is_writing_ ABSL_GUARDED_BY(mutex_) = false;
  Workers writer_{1};
};

}  // namespace deft
