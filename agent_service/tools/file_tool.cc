#include "agent_service/tools/file_tool.h"

#include <utility>

#include "common/base/text.h"

namespace deft::agent {
namespace {

class FileTool final : public Tool {
 public:
  FileTool(ToolSpec spec, std::vector<Parameter> parameters, FileFunction function)
      : spec_(std::move(spec)), parameters_(std::move(parameters)), function_(function) {}

  const ToolSpec& spec() const override { return spec_; }

  Task<StatusOr<ToolOutput>> Call(Run& run, const v1::ToolCall& call) const override {
    return run.bulk().Run([this, &run, &call]() -> StatusOr<ToolOutput> {
      if (run.stop().stop_requested()) return Cancelled("the run was cancelled");
      ASSIGN_OR_RETURN(Arguments arguments, Arguments::Parse(call.arguments(), parameters_));
      ASSIGN_OR_RETURN(ToolOutput output,
                       function_({run.files(), std::move(arguments), run.stop()}));
      output.retry_on_conflict = true;
      return output;
    });
  }

 private:
  ToolSpec spec_;
  std::vector<Parameter> parameters_;
  FileFunction function_;
};

}  // namespace

std::shared_ptr<const Tool> MakeFileTool(std::string_view name, std::string_view description,
                                         std::vector<Parameter> parameters, FileFunction function) {
  ToolSpec spec = MakeToolSpec(name, description, parameters);
  return std::make_shared<const FileTool>(std::move(spec), std::move(parameters), function);
}

ToolOutput TextOutput(std::string text, std::vector<FileWrite> writes) {
  ToolOutput output{.writes = std::move(writes)};
  output.result.set_content(std::move(text));
  return output;
}

bool BoundedLines::Add(std::string_view line) {
  characters_ += CountCharacters(line) + 1;
  is_cut_ = characters_ > kMaxResultCharacters;
  if (!is_cut_) text_.append(text_.empty() ? "" : "\n").append(line);
  return !is_cut_;
}

}  // namespace deft::agent
