#include <random>
#include <thread>

#include "agent_service/store/rocks_store.h"
#include "common/base/limits.h"
#include "common/files/tree.h"
#include "tests/support/testing.h"

namespace deft::agent {
namespace {

using testing::ElementsAre;

class StoreTest : public testing::Test {
 protected:
  Lease Begin() {
    RunOrder order;
    order.add_opening()->set_run_id("run");
    order.mutable_opening(0)->mutable_run_started();
    return store_->BeginRun(thread_, order, v1::IF_BUSY_REJECT).value().lease.value();
  }

  Status Append(const Lease& lease, const std::vector<FileWrite>& writes = {}) {
    std::vector<v1::Event> events(1);
    events[0].mutable_tool_result();
    return store_->Append(lease, events, writes);
  }

  StatusOr<uint64_t> Commit(const std::vector<FileWrite>& writes) {
    return store_->WriteFiles(writes, {"ada"});
  }

  FileWrite Write(const v1::FileEntry& entry, uint64_t expected, bool deleted = false) const {
    FileWrite write{.volume = volume_, .expected_version = expected};
    *write.change.mutable_entry() = entry;
    write.change.set_deleted(deleted);
    return write;
  }

  static v1::FileEntry File(std::string_view path, uint64_t size = 0) {
    return RegularEntry(path, Digest::Of(""), size, false);
  }

  std::vector<std::string> Paths(std::string_view folder = "", bool recursive = true) {
    std::vector<std::string> paths;
    const auto entries = store_->ListFiles(volume_, folder, recursive).value();
    paths.reserve(entries.size());
    for (const v1::FileEntry& entry : entries) paths.push_back(entry.path());
    return paths;
  }

  const TemporaryFolder folder_;
  const std::unique_ptr<Store> store_ = OpenRocksStore(folder_.path()).value();
  const ThreadKey thread_{"acme", "ada", "t"};
  const VolumeKey volume_{"acme", "ada", "t", "/workspace"};
};

TEST_F(StoreTest, AWriterThatWasTakenOverCannotWrite) {
  const Lease old = Begin();
  const Lease taken = store_->TakeOverRuns().value().at(0).lease.value();
  EXPECT_THAT(Append(old, {Write(File("a"), 0)}),
              FailsWith(StatusCode::kFailedPrecondition, "no longer holds"));
  EXPECT_THAT(Paths(), ElementsAre());

  std::vector<v1::Event> end(1);
  end[0].mutable_run_finished();
  ASSERT_THAT(store_->Append(taken, end, {}), IsOk());
  EXPECT_EQ(end[0].sequence(), 2);
  EXPECT_THAT(Append(taken), FailsWith(StatusCode::kFailedPrecondition, "no longer holds"));
  EXPECT_TRUE(store_->TakeOverRuns()->empty());
}

TEST_F(StoreTest, AnEventAndItsFilesCommitTogetherOrNotAtAll) {
  const Lease lease = Begin();
  ASSERT_THAT(Append(lease, {Write(File("a"), 0)}), IsOk());
  EXPECT_THAT(Append(lease, {Write(File("b"), 0), Write(File("a"), 0)}),
              FailsWith(StatusCode::kAborted, "/workspace/a was changed"));
  EXPECT_THAT(Paths(), ElementsAre("a"));
  EXPECT_EQ(store_->ReadEvents(thread_, 0)->size(), 2);
}

TEST_F(StoreTest, AFileThatWasDeletedAndMadeAgainHasANewVersion) {
  const uint64_t first = Commit({Write(File("a"), 0)}).value();
  ASSERT_THAT(Commit({Write(File("a"), first, true)}), IsOk());
  ASSERT_THAT(Commit({Write(File("a"), 0)}), IsOk());
  EXPECT_THAT(Commit({Write(File("a"), first)}), FailsWith(StatusCode::kAborted, ""));
}

TEST_F(StoreTest, AListingKeepsToItsFolder) {
  ASSERT_THAT(
      Commit({Write(FolderEntry("a"), 0), Write(FolderEntry("a/b"), 0), Write(File("a/b/c"), 0),
              Write(FolderEntry("ab"), 0), Write(File("ab/d"), 0)}),
      IsOk());
  EXPECT_THAT(Paths("", false), ElementsAre("a", "ab"));
  EXPECT_THAT(Paths("a", false), ElementsAre("a/b"));
  EXPECT_THAT(Paths("a", true), ElementsAre("a/b", "a/b/c"));
}

TEST_F(StoreTest, AMountFillsToItsLimitsAndNoFurther) {
  const uint64_t version = Commit({Write(File("big", kMaxMountBytes), 0)}).value();
  EXPECT_THAT(Commit({Write(File("more", 1), 0)}),
              FailsWith(StatusCode::kResourceExhausted, "1 GiB"));

  std::vector<FileWrite> writes = {Write(File("big"), version, true)};
  for (size_t i = 0; i < kMaxMountEntries; ++i)
    writes.push_back(Write(File(std::to_string(i), 1), 0));
  ASSERT_THAT(Commit(writes), IsOk());
  EXPECT_THAT(Commit({Write(File("more"), 0)}),
              FailsWith(StatusCode::kResourceExhausted, "50,000"));
}

TEST_F(StoreTest, NoSequenceOfWritesLeavesAnEntryWithoutItsFolder) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat exactly.
  const std::vector<std::string> paths = {"a", "a/b", "a/b/c", "a/d", "e"};
  int applied = 0;
  for (int trial = 0; trial < 600; ++trial) {
    std::vector<FileWrite> writes;
    for (const std::string& path : paths) {
      if (random() % 3 != 0) continue;
      const uint64_t version = store_->StatFile(volume_, path)->value_or(v1::FileEntry()).version();
      writes.push_back(
          Write(random() % 2 == 0 ? File(path) : FolderEntry(path), version, random() % 4 == 0));
    }
    applied += Commit(writes).ok() ? 1 : 0;
    ASSERT_THAT(DecodeTree(EncodeTree(store_->ListFiles(volume_, "", true).value())), IsOk());
  }
  EXPECT_THAT(applied, testing::AllOf(testing::Gt(100), testing::Lt(500)));
}

TEST_F(StoreTest, RacingWritersLoseNoUpdateAndLeaveNoGap) {
  const Lease lease = Begin();
  const auto count_up = [&] {
    for (int done = 0; done < 25;) {
      const v1::FileEntry seen = store_->StatFile(volume_, "counter")->value_or(v1::FileEntry());
      done += Append(lease, {Write(File("counter", seen.size() + 1), seen.version())}).ok() ? 1 : 0;
    }
  };
  {
    std::vector<std::jthread> writers(8);
    for (std::jthread& writer : writers) writer = std::jthread(count_up);
  }
  EXPECT_EQ(store_->StatFile(volume_, "counter")->value().size(), 200);
  const std::vector<v1::Event> events = store_->ReadEvents(thread_, 0).value();
  EXPECT_EQ(events.size(), 201);
  EXPECT_EQ(events.back().sequence(), 201);
}

TEST_F(StoreTest, ABlobIsItsTenantsAlone) {
  const Digest digest = Digest::Of("secret");
  ASSERT_THAT(store_->PutBlob("acme", digest, "secret"), IsOk());
  EXPECT_EQ(store_->GetBlob("acme", digest).value(), "secret");
  EXPECT_THAT(store_->GetBlob("globex", digest), FailsWith(StatusCode::kDataLoss, "no blob"));
}

}  // namespace
}  // namespace deft::agent
