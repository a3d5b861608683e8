#include "agent_service/loop/run.h"

#include <algorithm>
#include <utility>

#include <absl/time/clock.h>

#include "agent_service/files/volume_mount.h"
#include "common/base/proto.h"

namespace deft::agent {

void Stamp(v1::Event& event, const std::string& run_id) {
  event.set_run_id(run_id);
  *event.mutable_time() = ToProto(absl::Now());
}

Run::Run(const RunServices& services, Caller caller, std::string id, Lease lease,
         std::stop_token stop)
    : services_(services),
      caller_(std::move(caller)),
      id_(std::move(id)),
      lease_(std::move(lease)),
      stop_(std::move(stop)),
      files_(caller_.tenant, store(), StandardMounts(thread(), store(), disk())) {}

Task<Status> Run::LoadHistory() {
  return disk().Run([this]() -> Status {
    while (true) {
      ASSIGN_OR_RETURN(std::vector<v1::Event> events, store().ReadEvents(thread(), last_sequence_));
      if (events.empty()) return OkStatus();
      for (v1::Event& event : events) Remember(std::make_shared<const v1::Event>(std::move(event)));
    }
  });
}

Task<Status> Run::Record(std::vector<v1::Event> events, std::vector<FileWrite> writes) {
  for (v1::Event& event : events) Stamp(event, id_);
  CO_RETURN_IF_ERROR(co_await disk().Run([&] { return store().Append(lease_, events, writes); }));
  for (v1::Event& event : events) {
    const EventPtr committed = std::make_shared<const v1::Event>(std::move(event));
    Remember(committed);
    services_.feed.Publish(thread(), committed);
  }
  co_return OkStatus();
}

Task<Status> Run::Record(v1::Event event) {
  std::vector<v1::Event> events;
  events.push_back(std::move(event));
  return Record(std::move(events));
}

void Run::StreamText(std::string_view text) const {
  services_.feed.Publish(thread(), Delta{last_sequence_, std::string(text)});
}

void Run::Remember(const EventPtr& event) {
  // Parallel tool calls can get back from the store out of order.
  last_sequence_ = std::max(last_sequence_, event->sequence());
  conversation_.Add(event);
}

}  // namespace deft::agent
