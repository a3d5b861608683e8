#include "cli/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <utility>

#include "common/base/host_file.h"
#include "common/base/proto.h"
#include "common/base/text.h"

namespace deft::cli {

void WriteRaw(int fd, std::string_view bytes) {
  std::FILE* stream = fd == STDOUT_FILENO ? stdout : stderr;
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream) != bytes.size() ||
      std::fflush(stream) != 0) {
    std::perror("deft: cannot write the output");
    std::_Exit(kFailure);
  }
}

void PrintText(std::string_view text) {
  WriteRaw(STDOUT_FILENO, EscapeControls(ReplaceAll(text, "\r", ""), "\n\t"));
}

void PrintLine(std::string_view line) { WriteRaw(STDOUT_FILENO, EscapeControls(line) + '\n'); }

void PrintNote(std::string_view line) { WriteRaw(STDERR_FILENO, EscapeControls(line) + '\n'); }

void PrintJson(const google::protobuf::Message& message) {
  WriteRaw(STDOUT_FILENO, ToJson(message, JsonStyle::kListing) + '\n');
}

void PrintTable(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i)
      widths[i] = std::max(widths[i], CountCharacters(row[i]));
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i + 1 < row.size(); ++i) line += fmt::format("{:<{}}  ", row[i], widths[i]);
    PrintLine(line + ReplaceAll(row.back(), "\n", " "));
  }
}

void PrintTable(std::vector<std::string> heading, std::vector<std::vector<std::string>> rows,
                std::string_view note_if_empty) {
  if (rows.empty()) {
    PrintNote(note_if_empty);
    return;
  }
  rows.insert(rows.begin(), std::move(heading));
  PrintTable(rows);
}

void PrintResult(const google::protobuf::Message& message, std::string_view in_words,
                 bool as_json) {
  as_json ? PrintJson(message) : PrintLine(in_words);
}

// Opening /dev/stdin would fail where it is a socket.
StatusOr<std::string> ReadStandardInput(size_t max_bytes) {
  return Descriptor(dup(STDIN_FILENO)).ReadAll("standard input", max_bytes);
}

int WrongUsage(std::string_view why) {
  PrintNote(fmt::format("deft: {}", why));
  return kWrongUsage;
}

bool CanAsk() { return isatty(STDIN_FILENO) == 1; }

StatusOr<std::string> AskLine(std::string_view question) {
  if (CanAsk()) WriteRaw(STDERR_FILENO, EscapeControls(question));
  for (std::string line; std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!FindInvalidUtf8(line)) return line;
    PrintNote("deft: that line is not UTF-8 text, and is left out");
  }
  if (CanAsk()) PrintNote("");
  return Cancelled("the input has ended");
}

std::string ShortTime(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M", FromProto(time), absl::LocalTimeZone());
}

std::string_view ShortDigest(std::string_view digest) {
  return digest.substr(0, digest.find(':') + 13);
}

int Report(const Status& status) {
  if (status.ok()) return kSuccess;
  PrintNote("deft: " + MessageOf(status));
  return kFailure;
}

}  // namespace deft::cli
