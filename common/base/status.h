// Errors. Whatever a caller, a model or a script can cause is an absl::Status whose message names
// the cause. A broken invariant of our own is a CHECK, which ends the process.
#pragma once

#include <source_location>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/format.h>

namespace deft {

using absl::OkStatus;
using absl::Status;
using absl::StatusCode;
using absl::StatusOr;

// Builds a Status from a format string: `return NotFound("no skill named {}", name);`
struct StatusBuilder {
  template <typename... Args>
  Status operator()(fmt::format_string<Args...> format, Args&&... args) const {
    return {code, fmt::format(format, std::forward<Args>(args)...)};
  }

  StatusCode code;
};

// NOLINTBEGIN(readability-identifier-naming): they are called like functions.
inline constexpr StatusBuilder Aborted{StatusCode::kAborted};
inline constexpr StatusBuilder AlreadyExists{StatusCode::kAlreadyExists};
inline constexpr StatusBuilder Cancelled{StatusCode::kCancelled};
inline constexpr StatusBuilder DataLoss{StatusCode::kDataLoss};
inline constexpr StatusBuilder DeadlineExceeded{StatusCode::kDeadlineExceeded};
inline constexpr StatusBuilder FailedPrecondition{StatusCode::kFailedPrecondition};
inline constexpr StatusBuilder Internal{StatusCode::kInternal};
inline constexpr StatusBuilder InvalidArgument{StatusCode::kInvalidArgument};
inline constexpr StatusBuilder NotFound{StatusCode::kNotFound};
inline constexpr StatusBuilder OutOfRange{StatusCode::kOutOfRange};
inline constexpr StatusBuilder PermissionDenied{StatusCode::kPermissionDenied};
inline constexpr StatusBuilder ResourceExhausted{StatusCode::kResourceExhausted};
inline constexpr StatusBuilder Unauthenticated{StatusCode::kUnauthenticated};
inline constexpr StatusBuilder Unavailable{StatusCode::kUnavailable};
// NOLINTEND(readability-identifier-naming)

std::string MessageOf(const Status& status);

// `status` with "<context>: " before its message. OK stays OK.
Status Annotate(const Status& status, std::string_view context);

template <typename T>
StatusOr<T> Annotate(StatusOr<T> value, std::string_view context) {
  if (value.ok()) return value;
  return Annotate(value.status(), context);
}

// Sets `target` if there is a value, and returns the status.
template <typename T>
Status MoveInto(T& target, StatusOr<T> value) {
  if (!value.ok()) return value.status();
  target = *std::move(value);
  return OkStatus();
}

inline Status ClientGone() { return Cancelled("the client went away"); }

// The current `errno`, as "<context>: <its description>".
Status ErrnoStatus(std::string_view context);

[[noreturn]] void Crash(std::string_view reason,
                        std::source_location where = std::source_location::current());

}  // namespace deft

#define CHECK(condition) ((condition) ? void() : ::deft::Crash("CHECK failed: " #condition))

// Pass an error up. The CO_ forms are for coroutines.
#define RETURN_IF_ERROR(...) DEFT_IF_ERROR(return, __VA_ARGS__)
#define CO_RETURN_IF_ERROR(...) DEFT_IF_ERROR(co_return, __VA_ARGS__)
#define ASSIGN_OR_RETURN(target, ...) DEFT_ASSIGN_OR(return, DEFT_UNIQUE_NAME, target, __VA_ARGS__)
#define CO_ASSIGN_OR_RETURN(target, ...) \
  DEFT_ASSIGN_OR(co_return, DEFT_UNIQUE_NAME, target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are keywords and declarations.
#define DEFT_IF_ERROR(leave, ...) DEFT_IF_ERROR_NAMED(leave, DEFT_UNIQUE_NAME, __VA_ARGS__)
#define DEFT_IF_ERROR_NAMED(leave, status, ...)                            \
  do {                                                                     \
    if (::absl::Status status = (__VA_ARGS__); !status.ok()) leave status; \
  } while (false)
#define DEFT_ASSIGN_OR(leave, result, target, ...)    \
  auto result = (__VA_ARGS__);                        \
  if (!result.ok()) leave std::move(result).status(); \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define DEFT_UNIQUE_NAME DEFT_JOIN(deft_result_, __COUNTER__)
#define DEFT_JOIN(a, b) DEFT_JOIN_TOKENS(a, b)
#define DEFT_JOIN_TOKENS(a, b) a##b
