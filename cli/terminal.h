// The command's output. Data goes to standard output and everything else to standard error. Much of
// it was written by skills, models and scripts, so no control character gets to the terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <google/protobuf/message.h>
#include <google/protobuf/timestamp.pb.h>

#include "common/base/status.h"

namespace deft::cli {

inline constexpr int kSuccess = 0;
inline constexpr int kFailure = 1;
inline constexpr int kWrongUsage = 2;

// Text as it is, with its line breaks and tabs.
void PrintText(std::string_view text);

// One line of data, and one line about it.
void PrintLine(std::string_view line);
void PrintNote(std::string_view line);

// One line of JSON, with the field names of the .proto files.
void PrintJson(const google::protobuf::Message& message);

// One or the other.
void PrintResult(const google::protobuf::Message& message, std::string_view in_words, bool as_json);

// Rows in aligned columns.
void PrintTable(const std::vector<std::vector<std::string>>& rows);
void PrintTable(std::vector<std::string> heading, std::vector<std::vector<std::string>> rows,
                std::string_view note_if_empty);

// Whether a person is at standard input.
bool CanAsk();

// RESOURCE_EXHAUSTED: there is more than `max_bytes`.
StatusOr<std::string> ReadStandardInput(size_t max_bytes);

// The next line of standard input. A person is shown `question` first.
//
// CANCELLED: the input has ended.
StatusOr<std::string> AskLine(std::string_view question);

// Bytes that the user asked for exactly: a file's, or a command's own output.
void WriteRaw(int fd, std::string_view bytes);

// "sha256:" and the first 12 digits.
std::string_view ShortDigest(std::string_view digest);

// To the minute, in this machine's time zone.
std::string ShortTime(const google::protobuf::Timestamp& time);

// For flags that do not go together. Prints why, and returns the exit status.
int WrongUsage(std::string_view why);

// Prints the error, if there is one, and returns the exit status.
int Report(const Status& status);

}  // namespace deft::cli
