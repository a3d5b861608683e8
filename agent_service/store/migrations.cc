#include "agent_service/store/migrations.h"

#include <string>

#include "agent_service/store/blobs.h"
#include "agent_service/store/keys.h"
#include "agent_service/store/locked_thread.h"

namespace deft::agent::stored {
namespace {

// Format 1 has no holders, totals or WorkRecords, and no list of tenants or of a thread's requests.
class FromFormat1 {
 public:
  explicit FromFormat1(Database& database) : database_(database) {}

  Status Run() {
    for (const auto step : {&FromFormat1::Index, &FromFormat1::KeepIfUnheld}) {
      const auto visit = [&](std::string_view key, std::string_view value) -> StatusOr<bool> {
        if (const Parts parts = PartsOfKey(key); !parts[0].empty())
          RETURN_IF_ERROR((this->*step)(parts, value));
        return true;
      };
      RETURN_IF_ERROR(database_.Scan("", "", visit));
    }
    return OkStatus();
  }

 private:
  using Parts = std::vector<std::string>;

  Status Index(const Parts& parts, std::string_view value) {
    const std::string& table = parts[1];
    if (table == "thread") return IndexThread({parts[0], parts[2], parts[3]});
    if (table == "request") {
      ASSIGN_OR_RETURN(const auto request, DecodeRecord<storage::v1::RequestRecord>(value));
      const std::string key =
          keys::In("asked", ThreadKey{parts[0], parts[2], request.thread_id()}) + Key({parts[3]});
      return database_.Stage([&](Transaction& transaction) { return transaction.Put(key, ""); });
    }
    v1::FileVersion version;
    if (table == "file") {
      ASSIGN_OR_RETURN(*version.mutable_change()->mutable_entry(),
                       DecodeRecord<v1::FileEntry>(value));
    } else if (table == "version") {
      ASSIGN_OR_RETURN(version, DecodeRecord<v1::FileVersion>(value));
    } else {
      return OkStatus();
    }
    VolumeKey volume{.tenant = parts[0], .user = parts[2], .mount = parts[4]};
    (volume.user.empty() ? volume.agent : volume.thread) = parts[3];
    const v1::FileEntry& file = version.change().entry();
    return Hold(Holder::Of(volume, file.path()), file.digest());
  }

  Status IndexThread(const ThreadKey& key) {
    uint64_t bytes = 0;
    const auto visit = [&](std::string_view, std::string_view value) -> StatusOr<bool> {
      bytes += value.size();
      ASSIGN_OR_RETURN(const auto event, DecodeRecord<v1::Event>(value));
      for (const std::string& digest : DigestsOwnedBy(event))
        RETURN_IF_ERROR(Hold(Holder::Of(key), digest));
      return true;
    };
    RETURN_IF_ERROR(database_.Scan(keys::In("event", key), "", visit));
    RETURN_IF_ERROR(database_.Scan(keys::In("queued", key), "", [&](auto, std::string_view order) {
      bytes += order.size();
      return true;
    }));
    return database_.Stage([&](Transaction& transaction) -> Status {
      ASSIGN_OR_RETURN(LockedThread thread, LockedThread::Lock(transaction, key));
      if (!thread.exists() || thread.record().has_work()) return OkStatus();
      thread.record().set_log_bytes(bytes);
      // Its log does not say which calls acted outside, so a run that was cut off may not go on.
      if (thread.is_running()) thread.record().set_interruptions(kMaxInterruptions);
      if (const auto work = thread.work())
        RETURN_IF_ERROR(
            transaction.Put(keys::Running() + keys::Ending(key), work->SerializeAsString()));
      RETURN_IF_ERROR(transaction.Put(keys::Tenants() + Key({key.tenant}), ""));
      return thread.Save();
    });
  }

  static std::vector<std::string> DigestsOwnedBy(const v1::Event& event) {
    std::vector<std::string> digests = {
        event.prompt_changed().system_prompt_digest(), event.prompt_changed().tools_digest(),
        event.skills_loaded().catalog_digest(), event.tool_result().file_known().digest()};
    for (const auto* changes : {&event.tool_result().changes(), &event.files_sent().changes()}) {
      for (const v1::FileChange& change : *changes) digests.push_back(change.entry().digest());
    }
    for (const v1::Image& image : event.tool_result().images()) digests.push_back(image.digest());
    for (const v1::FileEntry& shown : event.memory_loaded().shown())
      digests.push_back(shown.digest());
    return digests;
  }

  // What is left is skills' files and models' settings, and uploads that were overwritten.
  Status KeepIfUnheld(const Parts& parts, std::string_view /*value*/) {
    if (parts[1] != "blob") return OkStatus();
    ASSIGN_OR_RETURN(const bool is_held, HasHolders(database_, parts[0], parts[2]));
    return is_held ? OkStatus() : Hold(Holder::OfTenant(parts[0]), parts[2]);
  }

  Status Hold(const Holder& holder, const std::string& digest) {
    if (digest.empty()) return OkStatus();
    ASSIGN_OR_RETURN(const auto content, database_.Get(keys::Blob(holder.volume.tenant, digest)));
    if (!content) return OkStatus();
    return database_.Stage([&](Transaction& transaction) {
      return PutBlobs(transaction, {{holder, Digest::Of(*content), *content}}, 0);
    });
  }

  Database& database_;
};

}  // namespace

std::vector<Migration> Migrations() {
  return {[](Database& database) { return FromFormat1(database).Run(); }};
}

}  // namespace deft::agent::stored
