#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/base/status.h"

namespace valijson {
class Schema;
}

namespace deft::agent {

// A JSON Schema (draft 7) that a subagent's answer must fit. `format` is only an annotation,
// patterns are RE2's, and references must stay within the schema. Thread-safe.
class ResponseSchema {
 public:
  // INVALID_ARGUMENT: `text` is no such schema.
  static StatusOr<ResponseSchema> Parse(std::string_view text);

  // Without white space.
  const std::string& text() const { return text_; }

  // The JSON of `answer`, which may be in a code fence.
  //
  // INVALID_ARGUMENT: the message tells the model what to change.
  StatusOr<std::string> Check(std::string_view answer) const;

 private:
  std::string text_;
  std::shared_ptr<const valijson::Schema> schema_;
};

}  // namespace deft::agent
