// Runs a suite on each kind of database.
#pragma once

#include <memory>

#include "common/base/process.h"
#include "common/storage/postgres.h"
#include "common/storage/rocks.h"
#include "tests/support/testing.h"

namespace deft {

// tests/e2e/test_postgres.py starts a server, and runs the "Postgres" tests with
// DEFT_TEST_POSTGRES.
class DatabaseFixture : public testing::TestWithParam<std::string> {
 protected:
  // A new, empty one.
  std::unique_ptr<Database> OpenDatabase() const {
    if (GetParam() == "Rocks") return OpenRocks(folder_.path()).value();
    auto database = OpenPostgres(Environment("DEFT_TEST_POSTGRES")).value();
    CHECK(database->Commit([](Transaction& all) { return all.DeleteAll("").status(); }).ok());
    return database;
  }

 private:
  const TemporaryFolder folder_;
};

inline auto EachDatabase() {
  std::vector<std::string> kinds = {"Rocks"};
  if (!Environment("DEFT_TEST_POSTGRES").empty()) kinds.emplace_back("Postgres");
  return testing::ValuesIn(kinds);
}

inline std::string NameOfDatabase(const testing::TestParamInfo<std::string>& info) {
  return info.param;
}

}  // namespace deft
