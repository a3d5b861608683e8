#include "common/storage/database.h"

#include "tests/support/testing.h"

namespace deft {
namespace {

TEST(DatabaseTest, OpensOnlyItsOwnKindAndFormat) {
  const TemporaryFolder folder;
  ASSERT_THAT(Database::Open(folder.path(), "deft-agent", 2), IsOk());
  EXPECT_THAT(Database::Open(folder.path(), "deft-agent", 1),
              FailsWith(StatusCode::kFailedPrecondition, "has the format \"deft-agent 2\""));
  EXPECT_THAT(Database::Open(folder.path(), "deft-registry", 2),
              FailsWith(StatusCode::kFailedPrecondition, "this program reads \"deft-registry 2\""));
  EXPECT_THAT(Database::Open(folder.path(), "deft-agent", 2), IsOk());
}

TEST(DatabaseTest, AFailedCommitWritesNothing) {
  const TemporaryFolder folder;
  const auto database = Database::Open(folder.path(), "test", 1).value();
  const Status status = database->Commit([](Transaction& transaction) -> Status {
    RETURN_IF_ERROR(transaction.Put("key", "value"));
    EXPECT_EQ(transaction.Get("key").value(), "value");
    return Aborted("no");
  });
  EXPECT_THAT(status, FailsWith(StatusCode::kAborted, "no"));
  EXPECT_EQ(database->Get("key").value(), std::nullopt);
}

TEST(DatabaseTest, AScanStaysWithinItsTenantWhereverItIsToldToStart) {
  const TemporaryFolder folder;
  const auto database = Database::Open(folder.path(), "test", 1).value();
  for (const std::string_view tenant : {"acm", "acme", "acme2"}) {
    for (const std::string_view name : {"a", "账"}) {
      ASSERT_THAT(database->Stage(Key({tenant, name}), fmt::format("{}/{};", tenant, name)),
                  IsOk());
    }
  }
  const auto scan = [&](const std::string& after) {
    std::string seen;
    EXPECT_THAT(database->Scan(Key({"acme"}), after,
                               [&](std::string_view, std::string_view value) {
                                 seen += value;
                                 return true;
                               }),
                IsOk());
    return seen;
  };
  EXPECT_EQ(scan(""), "acme/a;acme/账;");
  EXPECT_EQ(scan(Key({"acm"})), "acme/a;acme/账;");
  EXPECT_EQ(scan(Key({"acme", "a"})), "acme/账;");
  EXPECT_EQ(scan(Key({"acme2"})), "");
}

}  // namespace
}  // namespace deft
