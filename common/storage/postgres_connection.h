// libpq in pipeline mode, for postgres.cc.
#pragma once

#include <libpq-fe.h>

#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "common/base/status.h"

namespace deft {

// Arguments and columns are bytes: each is a bytea or a text.
using PostgresArguments = std::initializer_list<std::string_view>;

class PostgresRows {
 public:
  explicit PostgresRows(PGresult* result = nullptr) : result_(result, PQclear) {}

  const PGresult* get() const { return result_.get(); }
  int size() const { return PQntuples(get()); }
  std::string_view At(int row, int column) const;
  size_t affected() const;

 private:
  std::unique_ptr<PGresult, decltype(&PQclear)> result_;
};

// For one thread at a time. Any failure is a store outage, and every later call repeats it.
class PostgresConnection {
 public:
  // Runs the statements in `setup` first.
  static StatusOr<std::unique_ptr<PostgresConnection>> Open(const std::string& url,
                                                            const std::string& setup);

  // Whether it has not failed, and the server has not hung up.
  bool IsUsable() const;

  // Does not wait. `sql` is a constant, and is prepared on its first use.
  Status Send(const char* sql, PostgresArguments arguments);

  // Waits for this statement, and for all that were sent before it.
  StatusOr<PostgresRows> Query(const char* sql, PostgresArguments arguments);

 private:
  explicit PostgresConnection(PGconn* connection) : connection_(connection, PQfinish) {}

  Status Fail(const PGresult* result = nullptr);

  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_;
  std::map<std::string_view, std::string> prepared_;  // From SQL to its name.
  Status failure_;
};

}  // namespace deft
