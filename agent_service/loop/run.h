#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "agent_service/files/file_tree.h"
#include "agent_service/loop/conversation.h"
#include "agent_service/loop/feed.h"
#include "agent_service/store/store.h"
#include "common/async/workers.h"
#include "common/auth/caller.h"

namespace deft::agent {

// What all runs share.
struct RunServices {
  Store& store;
  Workers& disk;  // For brief calls to the store.
  Workers& bulk;  // For work that grows with the files, so that it never holds up a commit.
  Feed& feed;
};

// Gives `event` its run and its time.
void Stamp(v1::Event& event, const std::string& run_id);

// One run in progress, as the loop, the middleware and the tools see it. Used only on its strand.
class Run {
 public:
  Run(const RunServices& services, Caller caller, std::string id, Lease lease,
      std::stop_token stop);

  const std::string& id() const { return id_; }
  const Caller& caller() const { return caller_; }
  const ThreadKey& thread() const { return lease_.thread; }
  const std::stop_token& stop() const { return stop_; }

  Store& store() const { return services_.store; }
  Workers& disk() const { return services_.disk; }
  Workers& bulk() const { return services_.bulk; }
  FileTree& files() { return files_; }

  // The thread so far. Call LoadHistory first.
  const Conversation& conversation() const { return conversation_; }
  Task<Status> LoadHistory();

  // Commits `events` and `writes` together. Only then does the conversation have them, or any
  // watcher hear of them. Fails as Store::Append does.
  Task<Status> Record(std::vector<v1::Event> events, std::vector<FileWrite> writes = {});
  Task<Status> Record(v1::Event event);

  // Shows watchers part of the reply in progress. Any thread may call it while the run waits for
  // the model.
  void StreamText(std::string_view text) const;

 private:
  void Remember(const EventPtr& event);

  RunServices services_;
  Caller caller_;
  std::string id_;
  Lease lease_;
  std::stop_token stop_;
  FileTree files_;
  Conversation conversation_;
  uint64_t last_sequence_ = 0;
};

}  // namespace deft::agent
