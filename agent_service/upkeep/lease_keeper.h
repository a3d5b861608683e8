#pragma once

#include <optional>
#include <stop_token>

#include "agent_service/runs/runner.h"
#include "agent_service/upkeep/chore.h"

namespace deft::agent {

// This process among the replicas. It keeps up its lease, takes over the runs that have lost their
// process, and brings news from the others. All of that is polled from the store, so replicas never
// call each other, and no message between them can be lost.
class LeaseKeeper {
 public:
  LeaseKeeper(const RunServices& services, RunTable& table, Runner& runner, absl::Duration timeout)
      : services_(services), table_(table), runner_(runner), timeout_(timeout) {}

  // Lets the others take over at once. Drain the runner first.
  ~LeaseKeeper();

  // Call it before serving.
  Status Start();

 private:
  Status Renew();
  Status AdoptOrphans(const std::stop_token& stop);
  Status BringNews();

  const RunServices services_;
  RunTable& table_;
  Runner& runner_;
  const absl::Duration timeout_;
  // Each has a thread, so that nothing can make the renewal late.
  std::optional<Chore> renewals_;
  std::optional<Chore> adoptions_;
  std::optional<Chore> news_;
};

}  // namespace deft::agent
